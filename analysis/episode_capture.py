"""Runs one episode again, for its signals and its video."""

from collections import deque
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

import numpy as np

from ..core.arrays import Array
from ..core.policy.onnx_policy import Actor, Policy
from ..sim_bridge.environment.vector_env import VectorEnv
from ..sim_bridge.rendering.video import FRAMES_PER_S, write_video
from .evaluator import Evaluator, Scenario
from .trajectory import Trajectory, TrajectoryRecorder

VIDEO_FILE = "worst-episode.mp4"
MAX_VIDEO_S = 5


class _PoseRecorder:
    """A `BatchObserver` that keeps the last frames of the first environment."""

    def __init__(self, environment: VectorEnv) -> None:
        self._environment = environment
        self._frame_count = 0
        self.poses: deque[Array] = deque(maxlen=MAX_VIDEO_S * FRAMES_PER_S)

    def observe_tick(self, rewards: Array, was_running: Array) -> None:
        """Add the frames that are due."""
        due_count = int(self._environment.time_ns[0]) * FRAMES_PER_S // 10**9 + 1
        if due_count > self._frame_count:
            self.poses.extend([self._environment.physics.get_pose(0)] * (due_count - self._frame_count))
            self._frame_count = due_count

    def finish_batch(self, episodes: range) -> None:
        """End on the final state."""
        self.poses.append(self._environment.physics.get_pose(0))


def find_worst_episode(returns: Sequence[float] | Array, failed_episodes: Sequence[int] | Array) -> int:
    """Return the index of the lowest return, among `failed_episodes` if there are any."""
    candidates = np.asarray(failed_episodes if len(failed_episodes) else range(len(returns)))
    return int(candidates[np.take(returns, candidates).argmin()])


def capture_episode(
    policy: Policy, scenario: Scenario, seed: int, directory: Path, *, in_batch: bool = True
) -> Trajectory:
    """Return the episode's trajectory. If the task can be drawn, write its end to `VIDEO_FILE`.

    onnxruntime rounds differently for a single row, so `in_batch` must say how the episode first ran.
    """
    seeds = [seed] * (2 if in_batch and scenario.task.max_batch > 1 else 1)
    trajectories: list[Trajectory] = []
    visualization = scenario.task.figure
    with closing(Evaluator(scenario, policy.contract, len(seeds))) as evaluator:
        pose_recorder = _PoseRecorder(evaluator.environment)
        evaluator.observers.append(TrajectoryRecorder(evaluator.environment, [trajectories.append]))
        if visualization:
            evaluator.observers.append(pose_recorder)
        evaluator.run_episodes(Actor(policy, evaluator.batch_size), seeds)
    if visualization:
        write_video(visualization, pose_recorder.poses, directory / VIDEO_FILE)
    return trajectories[0]
