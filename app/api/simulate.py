"""`sim` and `run`."""

import os
import tempfile
import threading
from contextlib import ExitStack
from typing import Annotated, Any

import msgspec

from ontick.analysis.evaluation import TaskSetting
from ontick.api.controller_process import start_controller_process
from ontick.api.evaluate import load_policy_task
from ontick.controller.config import ServeConfig
from ontick.core.config.conversion import convert_settings, project_fields
from ontick.core.config.types import Count, Duration, describe_field
from ontick.core.errors import BadInput, require_extra
from ontick.core.files import PathLike
from ontick.core.policy.onnx_policy import Policy
from ontick.core.transport.endpoint import get_runtime_directory
from ontick.sim_bridge.environment.options import (
    DynamicsNoise,
    EngineSetting,
    GroundFriction,
    HeldCommands,
    JointFrictionScale,
    MassScale,
    MotorScale,
    PushForce,
    TaskOptions,
)
from ontick.sim_bridge.environment.rollout import match_task
from ontick.sim_bridge.rendering.video import capture_poses
from ontick.sim_bridge.simulator.sessions import run_simulator
from ontick.sim_bridge.simulator.simulated_robot import Render, SimConfig, SimulatedRobot, Video
from ontick.sim_bridge.simulator.statistics import SimReport
from ontick.sim_bridge.tasks import registry


class RunConfig(ServeConfig, frozen=True, kw_only=True):
    """The settings of `ontick run`."""

    draw_commands: Annotated[
        bool, describe_field("draw set-points as eval does; if false, take 'ontick command'")
    ] = True
    task: TaskSetting = None
    episodes: Annotated[Count, describe_field("number of episodes to run")] = 1
    dynamics_noise: DynamicsNoise = 0.0
    engine: EngineSetting = None
    command: HeldCommands = msgspec.field(default_factory=dict)
    mass_scale: MassScale = None
    motor_scale: MotorScale = None
    joint_friction_scale: JointFrictionScale = None
    ground_friction: GroundFriction = None
    push_force_n: PushForce = None
    render: Render = False
    video: Video = None
    video_s: Annotated[
        Duration | None, describe_field("longest duration of the video; default: the whole run")
    ] = None


class RunReport(SimReport, frozen=True, kw_only=True):
    """The robot's metrics and the controller's."""

    ticks: int
    missed_ticks: int
    period_error_p99_s: float | None
    dropped_records: int


def sim(task: PathLike, *, until: threading.Event | None = None, **settings: Any) -> SimReport:
    """Run a simulated robot as a client of a controller, and return its returns and timing statistics.

    - `task`: a built-in task, a task file, a Gymnasium id or `module:attribute`.
    - `until`: an event that ends the call when it is set. SIGINT and SIGTERM also end it.
    - `settings`: keys of `SimConfig`, such as `episodes`.

    An episode that the guard stops raises no error: the result counts it in `stops`. Raises `BadInput` for an
    invalid task or setting, or if the controller rejects the robot.
    """
    config = convert_settings(settings, SimConfig)
    loaded_task = registry.load_task(os.fspath(task), project_fields(config, TaskOptions))
    with (
        require_extra("sim"),
        capture_poses(loaded_task, window=config.render, video=config.video) as capture_pose,
    ):
        return run_simulator(SimulatedRobot(loaded_task, config, until or threading.Event(), capture_pose))


def run(policy: PathLike, **settings: Any) -> RunReport:
    """Run a simulated robot in this process and a controller in another, and return both reports as one.

    - `policy`: the policy file.
    - `settings`: keys of `RunConfig`, such as `delay_s`. Pass `task` unless the policy's task is built in.

    An episode that the guard stops raises no error: the result counts it in `stops`. Raises `BadInput` for an
    invalid file or setting, and `OntickError` if the controller's process dies.
    """
    config = convert_settings(settings, RunConfig)
    if config.keys:
        raise BadInput(f"keys={config.keys}: run needs no keys, since both processes are on this machine")
    contract = Policy.load(policy).contract
    task = load_policy_task(contract, config.task, project_fields(config, TaskOptions))
    match_task(task, contract, config.rate_hz or contract.rate_hz, config)
    stop_event = threading.Event()
    with require_extra("sim"), ExitStack() as stack:
        capture_pose = stack.enter_context(
            capture_poses(task, window=config.render, video=config.video, video_s=config.video_s)
        )
        if config.endpoint is None:  # a private endpoint, so that it can run beside other controllers
            directory = stack.enter_context(tempfile.TemporaryDirectory(dir=get_runtime_directory()))
            config = msgspec.structs.replace(config, endpoint=f"ipc://{directory}/run")
        sim_config = msgspec.structs.replace(project_fields(config, SimConfig), name="sim")
        robot = SimulatedRobot(task, sim_config, stop_event, capture_pose)
        with start_controller_process(
            policy, project_fields(config, ServeConfig), on_exit=stop_event.set
        ) as stop_controller:
            robot_report = run_simulator(robot)
            controller_report = stop_controller()
    return RunReport(**msgspec.structs.asdict(robot_report), **msgspec.structs.asdict(controller_report))
