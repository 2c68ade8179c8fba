"""A task file, resolved against its model and compiled for MuJoCo."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from ...core.config.conversion import convert_settings
from ...core.config.yaml_loader import load_yaml
from ...core.errors import BadInput, error_context
from ...core.pipeline.injection import Injection, to_range
from ...sim_bridge.environment.task import Task
from ...sim_bridge.physics.mujoco.compiler import CompiledModel, RobotModel, compile_model
from ...sim_bridge.physics.mujoco.step_size import sample_inverse_mass_matrices
from ...sim_bridge.task_file.builder import TaskBuilder
from ...sim_bridge.task_file.episode_start import EpisodeStart
from ...sim_bridge.task_file.patterns import expand_keys
from ...sim_bridge.task_file.schema import JointConfig, TaskFile
from ...sim_bridge.task_file.signals import SignalSet
from ...sim_bridge.tasks import registry


@dataclass(frozen=True, kw_only=True)
class TaskModel:
    """All that identification and excitation need of a task file. `task` has no pushes."""

    path: Path
    task_file: TaskFile
    task: Task
    joints: dict[str, JointConfig]
    start: EpisodeStart
    signals: SignalSet
    sensor_biases: dict[str, float]
    imu_frame: str | None
    source: RobotModel
    compiled: CompiledModel

    @classmethod
    def load(cls, name: str) -> TaskModel:
        """Load the task file `name`, which may be that of a built-in task."""
        path = registry.find_task_file(name)
        if path is None:
            raise BadInput(f"expected a task file, which has a model of the robot, got {name!r}")
        data = load_yaml(path)
        with error_context(path):
            task_file = convert_settings(data, TaskFile)
            builder = TaskBuilder(replace(task_file, engine="mujoco", pushes=None), path.resolve())
            definition = builder.build_definition()
            return cls(
                path=path.resolve(),
                task_file=task_file,
                task=builder.build_task(),
                joints=builder.joints,
                start=builder.start,
                signals=definition.signals,
                sensor_biases=expand_keys(task_file.sensor_bias, definition.signals.signals, "signal"),
                imu_frame=builder.imu_frame,
                source=builder.model,
                compiled=compile_model(builder.model, definition.config),
            )

    @property
    def has_free_base(self) -> bool:
        """Whether the root link moves freely."""
        return self.task_file.base == "free" if self.task_file.base else self.source.info.has_free_base

    def get_nominal_delay_s(self) -> float:
        """Return the middle of the delays that the task trains with."""
        with error_context(f"{self.path}: training"):
            injection = convert_settings({"delay_s": self.task_file.training.get("delay_s", 0)}, Injection)
        return sum(to_range(injection.delay_s)) / 2

    def compute_joint_inertias(self) -> dict[str, float]:
        """Return the typical inertia that a torque on each joint accelerates, in kg m^2 or kg."""
        compiled = self.compiled
        matrices = sample_inverse_mass_matrices(
            compiled.model, compiled.initial_data, compiled.info, list(self.joints)
        )
        inertias = 1 / np.mean([matrix.diagonal() for matrix in matrices], axis=0)
        return dict(zip(self.joints, inertias.tolist(), strict=True))
