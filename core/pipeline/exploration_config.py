"""How a live learner perturbs a robot's actions. Admin commands carry it, so it imports no NumPy."""

from typing import Annotated

import msgspec

type _Magnitude = Annotated[float, msgspec.Meta(ge=0, le=1e30)]


class ExplorationConfig(msgspec.Struct, frozen=True, kw_only=True):
    """Each tuple has a value for each of the policy's actions, in that action's unit."""

    std: tuple[_Magnitude, ...]
    """The standard deviation of the noise. Zero gives the greedy policy."""
    slew_per_s: tuple[Annotated[float, msgspec.Meta(gt=0, le=1e30)], ...]
    """The noise's largest rate of change."""
    time_s: Annotated[float, msgspec.Meta(gt=0, le=1e9)]
    """The noise's correlation time."""
    is_resting: bool = False
    """Whether the neutral action replaces the policy's."""
