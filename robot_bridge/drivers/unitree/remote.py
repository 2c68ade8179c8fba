"""The remote control, whose sticks and buttons arrive in each `rt/lowstate`."""

import struct
from typing import NamedTuple

from ..dds.config import DdsConfig, UnitreeRobot
from ..dds.network import get_network
from .topics import LowState, subscribe_to_state

_LAYOUT = struct.Struct("<2xHff8xf")
_L2_BUTTON = 1 << 5
_B_BUTTON = 1 << 9
_STOP_BUTTONS = _L2_BUTTON | _B_BUTTON


class RemoteState(NamedTuple):
    """Each stick's axes range from -1 to 1, and are positive to the right and forward."""

    buttons: int
    left_x: float
    right_x: float
    left_y: float

    @classmethod
    def from_state(cls, state: LowState) -> RemoteState:
        """Decode `wireless_remote`."""
        return cls(*_LAYOUT.unpack_from(bytes(state.wireless_remote)))

    @property
    def is_stop_pressed(self) -> bool:
        """Whether L2 and B are held, which selects damping in Unitree's own controllers."""
        return self.buttons & _STOP_BUTTONS == _STOP_BUTTONS


class RemoteSource:
    """Set-points from the sticks. A full deflection is 1 m/s or 1 rad/s, as in Unitree's own controllers."""

    def __init__(self, config: DdsConfig, robot: UnitreeRobot) -> None:
        self._latest = subscribe_to_state(get_network(config), robot)

    def take_setpoints(self) -> tuple[dict[str, float], int] | None:
        """Return `vx`, `vy` and `wz` and their arrival time, or None if there is no new state."""
        previous_state = self._latest.message
        self._latest.poll()
        state = self._latest.message
        if state is None or state is previous_state:
            return None
        remote = RemoteState.from_state(state)
        return {"vx": remote.left_y, "vy": -remote.left_x, "wz": -remote.right_x}, self._latest.arrival_ns
