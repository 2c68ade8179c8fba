"""Builds a `Task` from a task file."""

import dataclasses
from collections import ChainMap
from contextlib import closing
from functools import partial
from pathlib import Path

import msgspec
import numpy as np

from ...core.arrays import Array
from ...core.config.conversion import convert_settings
from ...core.config.yaml_loader import load_yaml
from ...core.errors import BadInput, error_context, make_unknown_name_error
from ...core.files import PathLike
from ...core.policy.channels import Channel, Command, get_bounds, get_names
from ...core.policy.contract import Phase
from ..environment.options import DEFAULT_OPTIONS, TaskOptions
from ..environment.task import StepInput, Task, TrackedSignal
from ..physics import engines
from ..physics.actuators import AffineDrive
from ..physics.backend import SimulationConfig
from ..physics.pybullet import MAX_WORLD_COUNT, WORLD_BYTES
from ..rendering.robot_figure import RobotFigure
from . import signal_groups as groups
from .actuators import resolve_actions
from .dynamics import create_push_config, fix_dynamics, get_nominal_dynamics, resolve_overrides
from .episode_start import resolve_randomization, resolve_start
from .patterns import expand_keys, expand_names, match_names
from .reward import RewardFunction
from .schema import ActuatorConfig, JointConfig, TaskFile
from .sensor_bias import SensorBias
from .signal_names import IMU_VECTORS, SignalSources, create_signals
from .signals import Signal, SignalReader
from .task_physics import TaskDefinition, TaskPhysics

_IMU_READINGS = {name: [f"{name}_{axis}" for axis in "xyz"] for name in IMU_VECTORS}
_IMU_READINGS |= {name: [name] for names in [*_IMU_READINGS.values(), ["pitch"]] for name in names}
_TRIAL_START_COUNT = 32


def load_task_file(
    path: Path,
    options: TaskOptions = DEFAULT_OPTIONS,
    *,
    all_signals: bool = False,
    label: PathLike | None = None,
) -> Task:
    """Load a task file, with the engine and the dynamics of `options`.

    `all_signals` measures unused signals too. Errors name the file as `label`, by default its path.
    """
    data = load_yaml(path)
    with error_context(label or path):
        task_file = convert_settings(data | {"engine": options.engine} if options.engine else data, TaskFile)
        return TaskBuilder(task_file, path.resolve(), options).build_task(all_signals=all_signals)


class TaskBuilder:
    """Resolves the names in a task file at `path` against its model."""

    def __init__(self, task_file: TaskFile, path: Path, options: TaskOptions = DEFAULT_OPTIONS) -> None:
        self.task_file = task_file = fix_dynamics(task_file, options.fixed_dynamics)
        self._options = options
        self._path = path
        packages = {
            name: path.parent / Path(value).expanduser() for name, value in task_file.packages.items()
        }
        self.model = engines.load_referenced_model(task_file.model, path.parent, packages)
        self._info = info = self.model.info
        self._has_free_base = task_file.base == "free" if task_file.base else info.has_free_base
        with error_context("joints"):
            joints = expand_keys(task_file.joints, info.joints, "movable joint")
        with error_context("actuators"):
            actuators = expand_keys(task_file.actuators, info.actuators, "actuator")
        self.joints = {name: joint or JointConfig() for name, joint in joints.items()}
        self._overrides = resolve_overrides(task_file, info, self.joints)
        self.start = resolve_start(task_file, info, list(joints), self._has_free_base)
        self._actions = resolve_actions(
            info,
            self.joints,
            {name: actuator or ActuatorConfig() for name, actuator in actuators.items()},
            self.start.default_pose,
        )
        self._action_channels = tuple(action.channel for action in self._actions)
        self._commands = tuple(
            Command(name, **msgspec.structs.asdict(command)) for name, command in task_file.commands.items()
        )
        self._frames, sources = self._resolve_frames()
        self.imu_frame = None if sources.imu_frame is None else self._frames[sources.imu_frame]
        self._signals = create_signals(info, sources)
        self._observed_signals = self._resolve_observations()
        self._reward_function = RewardFunction(task_file, self._signals, path.parent)

    def build_definition(self, *, all_signals: bool = False) -> TaskDefinition:
        """Compile the model, and return what `TaskPhysics` needs."""
        if all_signals:
            self._signals.mark_all_used()
        config = self._create_simulation_config()
        return TaskDefinition(
            create_backend=engines.create_backend_factory(self.model, config, self.task_file.engine),
            config=config,
            start_ranges=self.start.ranges,
            pushes=create_push_config(self.task_file, is_force_fixed=bool(self._options.push_force_n)),
            command_count=len(self._commands),
            signals=self._signals,
            observation_reader=SignalReader(list(self._observed_signals.values())),
            reward_function=self._reward_function,
            sensor_bias=self._create_sensor_bias(),
        )

    def build_task(self, *, all_signals: bool = False) -> Task:
        """Return the task, after a trial step from several starts."""
        task_file = self.task_file
        create_physics = partial(TaskPhysics, self.build_definition(all_signals=all_signals))
        needs_many_worlds = task_file.engine == "pybullet" and (
            self._has_free_base or task_file.self_collision
        )
        floor_height_m = self._info.floor_height_m
        if floor_height_m is None and self._has_free_base:
            floor_height_m = 0.0
        load_meshes = partial(engines.load_meshes, self.model)
        task = Task(
            observations=tuple(Channel(name, signal.unit) for name, signal in self._observed_signals.items()),
            actions=self._action_channels,
            action_origins={action.channel.name: action.origin for action in self._actions if action.origin},
            action_increments=self._compute_action_increments(),
            commands=self._commands,
            policy_clocks=tuple(
                Phase(name, clock.period_s) for name, clock in task_file.clocks.items() if clock.policy_input
            ),
            zero_command_fraction=task_file.zero_command_fraction,
            base_rate_hz=task_file.base_rate_hz,
            episode_s=task_file.episode_s,
            terminal_reward=task_file.terminal_reward,
            max_batch=MAX_WORLD_COUNT if needs_many_worlds else Task.max_batch,
            bytes_per_env=WORLD_BYTES if needs_many_worlds else 0,
            physics=create_physics,
            termination_ranges=self._reward_function.ranges,
            tracked_signals=self._find_tracked_signals(),
            signal_units={name: signal.unit for name, signal in self._signals.signals.items()},
            reward_terms={
                label: term.compute_from_signals for label, term in self._reward_function.terms.items()
            },
            nominal_dynamics=get_nominal_dynamics(
                task_file, self._info, self.joints, has_ground=floor_height_m is not None
            ),
            moving_mass_kg=sum(map(self._get_mass_kg, self._list_movable_links())),
            figure=RobotFigure(self._info, load_meshes, create_physics, self._has_free_base, floor_height_m),
            files=(self._path, *self._info.files, *self._reward_function.files),
        )
        rewards, terminated = _run_trial_steps(task)
        # Extreme dynamics may end every episode, and a search for margins has to measure that.
        if terminated.all() and not self._options.fixed_dynamics:
            raise BadInput("every episode ends at once; compare start with stay_within and terminate")
        return dataclasses.replace(task, stopped_reward=min(0.0, float(rewards.min())))

    def _create_sensor_bias(self) -> SensorBias | None:
        if not self.task_file.sensor_bias:
            return None
        with error_context("sensor_bias"):
            biases = expand_keys(self.task_file.sensor_bias, self._signals.signals, "signal")
            return SensorBias(biases, list(self.joints), self._observed_signals, self._action_channels)

    def _get_mass_kg(self, link: str) -> float:
        return self._overrides.masses_kg.get(link, self._info.links[link].mass_kg)

    def _find_tracked_signals(self) -> dict[str, TrackedSignal]:
        """A command's signal is the one in the first reward term that has the command as a target."""
        tracked_signals = ChainMap(*(term.tracked_signals for term in self._reward_function.terms.values()))
        return {name: tracked_signals[name] for name in get_names(self._commands) if name in tracked_signals}

    def _compute_action_increments(self) -> dict[str, float]:
        """Return `Task.action_increments`, each at most half of its action's range."""
        increments = {
            channel.name: float(
                f"{min(drive.max_torque / drive.stiffness, (channel.high - channel.low) / 2):.3g}"
            )
            for drive, channel, _ in self._actions
            if isinstance(drive, AffineDrive) and drive.stiffness and channel.name in self._observed_signals
        }
        is_fully_actuated = not self._has_free_base and len(increments) == len(self.joints) == len(
            self._actions
        )
        return increments if is_fully_actuated else {}

    def _resolve_frames(self) -> tuple[tuple[str, ...], SignalSources]:
        """Return the distinct links and sites that have signals, and the sources of all signals."""
        task_file = self.task_file
        frame_names = [
            *self._info.links,
            *(site for site in self._info.sites if site not in self._info.links),
        ]
        with error_context("links"):
            links = {name: name for name in expand_names(task_file.links, frame_names, "link")}
        if self._has_free_base:
            links.setdefault("base", self._info.root_link)
        imu_link = None
        if task_file.imu:
            with error_context("imu"):
                imu_link = _match_one_link(task_file.imu.link, frame_names)
        frames = tuple(dict.fromkeys([*links.values(), *filter(None, [imu_link])]))
        return frames, SignalSources(
            default_pose=self.start.default_pose,
            actions=self._action_channels,
            commands=self._commands,
            link_frames={name: frames.index(link) for name, link in links.items()},
            imu_frame=frames.index(imu_link) if imu_link else None,
            clocks=task_file.clocks,
        )

    def _resolve_observations(self) -> dict[str, Signal]:
        """Return the observed signals: the joints', the IMU's, and then those under `observe`."""
        names = [
            joint_name if part == "position" else self._qualify_name(f"{joint_name}_{part}", "joint")
            for joint_name, joint in self.joints.items()
            for part in joint.observe
        ]
        for reading in self.task_file.imu.observe if self.task_file.imu else ():
            if reading.lower() not in _IMU_READINGS:
                raise make_unknown_name_error("reading of an IMU", reading, _IMU_READINGS)
            names += [self._qualify_name(name, "imu") for name in _IMU_READINGS[reading.lower()]]
        with error_context("observe"):
            names += expand_names(self.task_file.observe, self._signals.signals, "signal")
        command_names = get_names(self._commands)  # the policy sees these anyway
        observed = {name: self._signals.get_signal(name) for name in names if name not in command_names}
        # When an observation is taken, the action before the next one is the action in force.
        return {
            name: signal._replace(group=groups.get_actions)
            if signal.group is groups.get_previous_actions
            else signal
            for name, signal in observed.items()
        }

    def _qualify_name(self, name: str, kind: str) -> str:
        return f"{kind}.{name}" if f"{kind}.{name}" in self._signals.signals else name

    def _list_movable_links(self) -> list[str]:
        return [
            name
            for name, link in self._info.links.items()
            if link.mass_kg and link.root == self._info.root_link and (link.is_movable or self._has_free_base)
        ]

    def _create_simulation_config(self) -> SimulationConfig:
        task_file = self.task_file
        links = self._info.links
        movable_links = self._list_movable_links()
        strengths = {
            name: self.joints.get(name, JointConfig()).strength or 1.0
            for name in get_names(self._action_channels)
        }
        with error_context("randomise"):
            randomization = resolve_randomization(
                task_file.randomise, self._info, movable_links, list(self.joints), strengths
            )
        pushed_link = None
        if task_file.pushes:
            heaviest_link = max(
                movable_links, key=lambda name: links[name].mass_kg, default=self._info.root_link
            )
            with error_context("pushes"):
                pushed_link = _match_one_link(task_file.pushes.link or heaviest_link, list(links))
        used_groups = self._signals.used_groups
        return SimulationConfig(
            joints=tuple(self.joints),
            drives=tuple(action.drive for action in self._actions),
            overrides=self._overrides,
            base=task_file.base,
            keyframe=task_file.keyframe,
            self_collision=task_file.self_collision,
            max_step_s=task_file.physics_step_s or self._info.step_s,
            frames=self._frames,
            measures_contacts=not used_groups.isdisjoint(groups.CONTACT_GROUPS),
            measures_torques=groups.get_joint_torques in used_groups,
            measures_sensors=groups.get_sensor_values in used_groups,
            randomization=randomization,
            pushed_link=pushed_link,
        )


def _match_one_link(pattern: str, names: list[str]) -> str:
    matches = match_names(pattern, names, "link")
    if len(matches) > 1:
        raise BadInput(f"expected one link, but {pattern!r} matches {', '.join(matches)}")
    return matches[0]


def _run_trial_steps(task: Task) -> tuple[Array, Array]:
    """Take a random step from several starts. Return the rewards, and which episodes terminated."""
    rng = np.random.default_rng(0)
    batch_size = _TRIAL_START_COUNT if task.max_batch >= _TRIAL_START_COUNT else 1
    dt_s = np.full(batch_size, 1 / task.base_rate_hz)
    results = []
    with closing(task.physics(batch_size)) as physics:
        for _ in range(_TRIAL_START_COUNT // batch_size):
            initial_actions = np.array([physics.reset(env_index, rng) for env_index in range(batch_size)])
            actions = rng.uniform(*get_bounds(task.actions), initial_actions.shape)
            setpoints = rng.uniform(*get_bounds(task.commands), (batch_size, len(task.commands)))
            results.append(physics.advance(StepInput(actions, initial_actions, setpoints, dt_s)))
    rewards, terminated = (np.concatenate(parts) for parts in zip(*results, strict=True))
    if not np.isfinite(rewards).all():
        raise BadInput("its reward is not finite at the start")
    return rewards, terminated
