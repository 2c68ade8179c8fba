"""The interface that a robot implements."""

from collections.abc import Sequence
from typing import Literal, Protocol

from numpy.typing import ArrayLike

from ..core.arrays import Array
from ..core.policy.channels import Channel

type StopMode = Literal["coast", "brake", "hold", "damp"]


class Robot(Protocol):
    """A robot is physical unless it has the attribute `simulated = True`.

    Two more methods are used if it has them. `pace(period_s, timeout_s)` tells it a session's period, and
    the longest gap between two actions. `rehearse()` takes as long as `apply`, and moves nothing.
    """

    @property
    def observations(self) -> Sequence[Channel]:
        """What `read` returns. A channel's bounds are its safe range."""

    @property
    def actions(self) -> Sequence[Channel]:
        """What `apply` takes. Each needs bounds."""

    def read(self) -> ArrayLike | None:
        """The sensors' values now, or None if there are no fresh ones."""

    def apply(self, action: Array, /) -> None:
        """Drive the motors. It is called only while the robot is armed."""

    def stop(self, how: StopMode, /) -> None:
        """Bring the motors to a safe state that lasts until the next `apply`, or raise if that fails."""
