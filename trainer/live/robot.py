"""The robot as a live learner sees it: it runs a policy file, explores, and yields experience."""

from pathlib import Path

import numpy as np

from ...core.arrays import ALL_ROWS
from ...core.pipeline.commands import CommandSampler
from ...core.pipeline.exploration_config import ExplorationConfig
from ...core.pipeline.seeding import SeedNamespace, derive_episode_seed
from ...core.policy.channels import get_names
from ...core.recording.schema import Setup
from ...core.recording.stream import RobotLink
from ...sim_bridge.task_file.reported_reward import ReportedReward
from ..data.robot_transitions import RecordConverter, RobotExperience
from ..plan import TrainingPlan
from .experience_log import ExperienceLog


def create_exploration(
    plan: TrainingPlan, std: float = 0.0, *, is_resting: bool = False
) -> ExplorationConfig:
    """Convert `std` and the plan's slew limit from half ranges of the network's actions to their units."""
    scale = plan.action_mapping.scale
    return ExplorationConfig(
        std=tuple((std * scale).tolist()),
        slew_per_s=tuple((plan.config.exploration_slew_per_s * scale).tolist()),
        time_s=plan.config.ou_time_s,
        is_resting=is_resting,
    )


class LiveRobot:
    """Keeps the learner's policy on the robot across restarts of the robot and of the controller."""

    def __init__(
        self, plan: TrainingPlan, link: RobotLink, reward: ReportedReward, recording_directory: Path
    ) -> None:
        self._plan = plan
        self._link = link
        self._reward = reward
        self._recording_directory = recording_directory
        self._experience_log: ExperienceLog | None = None
        self._converter: RecordConverter | None = None
        self._policy_path: Path | None = None
        self.is_running_policy = False
        """Whether the controller has the file of the last `set_policy`."""
        self._command_sampler = CommandSampler(plan.interface.commands, 1 / plan.schedule.step_s, 1)
        self._command_step = 0

    @property
    def is_driven(self) -> bool:
        """Whether the robot was armed and moving at the last exchange."""
        return self._converter is not None and self._converter.is_driven

    def set_policy(self, path: Path) -> None:
        """Swap to the policy file at `path`, at the next exchange that reaches the robot."""
        self._policy_path = path
        self.is_running_policy = False

    def restart_commands(self, namespace: SeedNamespace, episode: int) -> None:
        """Draw the set-points of a new episode, as the task does in simulation."""
        seed = derive_episode_seed(self._plan.config.seed, namespace, episode)
        self._command_sampler.reset(0, seed, self._plan.task.command_schedule)
        self._command_step = 0

    def collect_experience(self, exploration: ExplorationConfig) -> RobotExperience:
        """Renew `exploration` and the set-points, and return the experience since the last call."""
        if self._converter:
            batch = self._link.exchange_records(exploration, self._get_setpoints())
        else:  # the robot has yet to be checked against the task
            batch = self._link.exchange_records(create_exploration(self._plan), {})
        experience = RobotExperience([], [])
        if batch.setup:
            experience = self._begin_lease(batch.setup)
        if self._converter and self._experience_log:
            # A robot that does not fit the task is refused first, or its records would prevent a resume.
            transitions, outcomes = self._converter.convert_records(batch.records)
            self._experience_log.write_records(batch.records)
            experience.transitions.extend(transitions)
            experience.outcomes.extend(outcomes)
        if batch.records and self._policy_path and not self.is_running_policy:
            self.is_running_policy = self._link.swap_policy(self._policy_path)
        self._command_step += len(experience.outcomes)
        return experience

    def stop_robot(self) -> None:
        """Stop the robot, which then needs an `arm`."""
        self._link.stop_robot()

    def close(self) -> None:
        """End the exploration now, rather than when the lease expires, and complete the experience log."""
        if self._experience_log:
            try:
                batch = self._link.exchange_records(create_exploration(self._plan), {})
                self._experience_log.write_records([] if batch.setup else batch.records)
            finally:
                self._experience_log.close()

    def _get_setpoints(self) -> dict[str, float]:
        values = self._command_sampler.get_setpoints(ALL_ROWS, np.array([self._command_step]))[0]
        # Rounding to float32 may have moved a value outside its bounds, which the controller would reject.
        commands = self._plan.interface.commands
        clipped_values = [
            min(max(value, command.low), command.high)
            for command, value in zip(commands, values.tolist(), strict=True)
        ]
        return dict(zip(get_names(commands), clipped_values, strict=True))

    def _begin_lease(self, setup: Setup) -> RobotExperience:
        """Return the last experience of the previous lease."""
        experience = RobotExperience([], [])
        if self._converter and self._experience_log:
            experience = self._converter.convert_records([], is_final=True)
            self._experience_log.close()
        self._converter = RecordConverter(self._plan, self._reward, setup)
        self._experience_log = ExperienceLog(self._recording_directory, setup)
        self.is_running_policy = False
        return experience
