"""A policy may take an angle as its cosine and sine, so a driver offers those too."""

from collections.abc import Sequence

import numpy as np

from ...core.arrays import Array
from ...core.policy.channels import Channel, get_names


class AngleFeatures:
    """`channels` are the measured ones, followed by NAME_cos and NAME_sin for each that is in rad."""

    def __init__(self, measured: Sequence[Channel]) -> None:
        names = set(get_names(measured))
        self._angle_indices = [
            index
            for index, channel in enumerate(measured)
            if channel.unit == "rad" and not names & {f"{channel.name}_cos", f"{channel.name}_sin"}
        ]
        derived_names = [
            f"{measured[index].name}_{suffix}" for suffix in ("cos", "sin") for index in self._angle_indices
        ]
        self.channels = (*measured, *(Channel(name, "1") for name in derived_names))

    def append_features(self, values: Array) -> Array:
        """Return the measured `values`, followed by the cosines and the sines."""
        angles = values[self._angle_indices]
        return np.concatenate([values, np.cos(angles), np.sin(angles)])
