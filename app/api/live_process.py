"""Real-time episodes in a child process, which reports when its robot read and applied."""

import logging
import os
import tempfile
import threading
from collections import defaultdict
from contextlib import closing, suppress
from pathlib import Path

import msgspec

from ontick.analysis.margins.conditions import Condition
from ontick.api.controller_process import start_controller_process
from ontick.controller.config import ServeConfig
from ontick.core.child_process import ChildProcess, connect_to_parent
from ontick.core.config.conversion import project_fields
from ontick.core.errors import OntickError
from ontick.core.logger import logger
from ontick.core.pipeline.limits import Limit
from ontick.core.recording.reader import Recording
from ontick.core.recording.schema import Tick
from ontick.core.transport.endpoint import get_runtime_directory
from ontick.sim_bridge.environment.options import TaskOptions
from ontick.sim_bridge.simulator.sessions import run_simulator
from ontick.sim_bridge.simulator.simulated_robot import SimConfig
from ontick.sim_bridge.simulator.statistics import SimReport
from ontick.sim_bridge.simulator.traced_robot import EpisodeTrace, TracedRobot
from ontick.sim_bridge.tasks import registry

_RECORDING_FILE = "recording.mcap"


class LiveJob(msgspec.Struct, frozen=True, kw_only=True):
    """What the child runs. The delay of `condition` is the one to inject."""

    policy: str
    task: str
    options: TaskOptions
    condition: Condition
    seed: int
    episodes: int
    limits: dict[str, Limit] = {}


class LiveResult(msgspec.Struct, frozen=True):
    """The robot's report and traces, and the controller's driven ticks for each episode."""

    report: SimReport
    traces: list[EpisodeTrace]
    ticks: list[list[Tick]]


def run_live_job(job: LiveJob) -> LiveResult:
    """Run `job` in a child process. Raise OntickError unless it completes every episode."""
    with closing(ChildProcess(__name__)) as child:
        try:
            child.send(job)
            result, error = child.receive(tuple[LiveResult | None, str])
        except EOFError, OSError:
            result = None
            error = f"its process died with status {child.process.wait()}"
    if result is None:
        raise OntickError(f"a live check did not finish: {error}")
    return result


def _run_episodes(job: LiveJob, directory: Path, stop_event: threading.Event) -> LiveResult:
    serve_config = ServeConfig(
        endpoint=f"ipc://{directory}/run",
        record=os.fspath(directory / _RECORDING_FILE),
        seed=job.seed,
        draw_commands=True,
        rate_hz=job.condition.rate_hz,
        delay_s=job.condition.delay_s,
        noise_std=job.condition.noise_std,
        limits=job.limits,
    )
    sim_config = msgspec.structs.replace(project_fields(serve_config, SimConfig), episodes=job.episodes)
    robot = TracedRobot(registry.load_task(job.task, job.options), sim_config, stop_event)
    with start_controller_process(job.policy, serve_config, on_exit=stop_event.set) as stop_controller:
        report = run_simulator(robot)
        dropped_count = stop_controller().dropped_records
    if len(report.returns) < job.episodes:
        raise OntickError(f"{len(report.returns)} of {job.episodes} episodes were completed")
    if dropped_count:
        raise OntickError(f"its recording dropped {dropped_count} records")
    ticks: dict[int, list[Tick]] = defaultdict(list)
    for record in Recording(directory / _RECORDING_FILE):
        if isinstance(record.content, Tick) and record.content.tick is not None:
            ticks[record.content.episode].append(record.content)
    episode_ticks = [ticks[index + 1] for index in range(job.episodes)]
    return LiveResult(report, robot.traces[: job.episodes], episode_ticks)


def main() -> None:
    """Run the job that the parent sends, and answer with its result and its error."""
    logger.addHandler(logging.NullHandler())
    stop_event = threading.Event()
    parent = connect_to_parent(stop_event.set)
    with (
        suppress(EOFError, BrokenPipeError),
        tempfile.TemporaryDirectory(dir=get_runtime_directory()) as directory,
    ):
        job = parent.receive(LiveJob)
        try:
            parent.send((_run_episodes(job, Path(directory), stop_event), ""))
        except OntickError as error:
            parent.send((None, str(error)))


if __name__ == "__main__":
    main()
