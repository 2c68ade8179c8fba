"""The interface between a live learner and the robot that a controller serves."""

from pathlib import Path
from typing import NamedTuple, Protocol

from ..pipeline.exploration_config import ExplorationConfig
from .schema import Record, Setup


class RecordBatch(NamedTuple):
    """The robot's records since the previous batch."""

    records: list[Record]
    setup: Setup | None = None
    """Set if this batch begins a new lease. The controller may then be running any policy."""


class RobotLink(Protocol):
    """A learner's connection to a robot. It cannot arm the robot."""

    def exchange_records(self, exploration: ExplorationConfig, setpoints: dict[str, float]) -> RecordBatch:
        """Renew `exploration` and `setpoints`. The batch is empty while there is no robot or controller."""

    def swap_policy(self, path: Path) -> bool:
        """Blend into the policy file at `path`. Return False if the lease or the controller is gone."""

    def stop_robot(self) -> None:
        """Stop the robot, which then needs an `arm`."""
