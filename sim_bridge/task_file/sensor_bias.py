"""Constant sensor errors. Observations include them; rewards and terminations read the true state."""

import dataclasses
from collections.abc import Mapping, Sequence

import numpy as np

from ...core.arrays import Array
from ...core.errors import BadInput
from ...core.policy.channels import Channel
from . import signal_groups as groups
from .signals import Signal, SignalContext, SignalReader


class SensorBias:
    """The bias of a joint's position also shifts its sine and cosine, and the target of its servo."""

    def __init__(
        self,
        biases: Mapping[str, float],
        joints: Sequence[str],
        observations: Mapping[str, Signal],
        actions: Sequence[Channel],
    ) -> None:
        if unused_names := biases.keys() - {*joints, *observations}:
            raise BadInput(f"{min(unused_names)!r} is neither a listed joint nor an observation")
        self._joint_biases = np.array([biases.get(name, 0.0) for name in joints])
        self._observation_biases = np.array(
            [
                0.0 if signal.group is groups.get_joint_positions else biases.get(name, 0.0)
                for name, signal in observations.items()
            ]
        )
        self.action_biases = np.array(
            [biases.get(action.name, 0.0) if is_joint_target(action, joints) else 0.0 for action in actions]
        )
        """For each action, its value minus the true position that it commands."""

    def read_observations(self, reader: SignalReader, context: SignalContext) -> Array:
        """Return the [batch, observations] values that the sensors report."""
        state = context.state._replace(joint_positions=context.state.joint_positions + self._joint_biases)
        observations: Array = reader.read(dataclasses.replace(context, state=state, _cache={}))
        return observations + self._observation_biases


def is_joint_target(action: Channel, joints: Sequence[str]) -> bool:
    """Return whether `action` is the position target of one of `joints`."""
    return action.name in joints and action.unit in ("rad", "m")
