"""Starts real commands, controllers and robots, for the tests and the benchmarks."""

import json
import socket
import subprocess
import sys
import threading
from contextlib import ExitStack, closing
from pathlib import Path

import ontick
from tests.support.fake_robots import CountingRobot, RawClient
from tests.support.policies import write_linear_policy
from tests.support.waiting import wait_until

REPOSITORY_ROOT = Path(__file__).parents[2]
ONTICK_COMMAND = [sys.executable, "-P", "-m", "ontick"]


def run_cli(*arguments, **options):
    """Run `ontick`, and return the completed process."""
    return subprocess.run([*ONTICK_COMMAND, *map(str, arguments)], capture_output=True, text=True, **options)


def run_cli_json(*arguments, **options):
    """Run `ontick --json`, which must succeed, and return its decoded output."""
    process = run_cli(*arguments, "--json", **options)
    assert process.returncode == 0, process.stderr
    return json.loads(process.stdout)


def find_free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class ProcessHarness(ExitStack):
    """Starts processes and robots, and on exit ends all that it started."""

    def __init__(self, directory):
        super().__init__()
        self.directory = Path(directory)
        self.errors = []
        """What the robots' threads have raised."""
        self.endpoint = None
        """If set, the endpoint of every controller and robot."""
        self.echo_policy = write_linear_policy(self.directory / "echo.onnx")

    def start(self, *command, **options):
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL, "text": True} | options
        process = self.enter_context(subprocess.Popen(list(map(str, command)), **options))
        self.callback(process.kill)
        return process

    def serve(self, policy=None, *flags, prefix=(), **options):
        """Start a controller, and return its process once it listens."""
        if self.endpoint:
            flags = (*flags, "--endpoint", self.endpoint)
        command = [*prefix, *ONTICK_COMMAND, "serve", policy or self.echo_policy, "--json", *flags]
        process = self.start(*command, stderr=subprocess.PIPE, **options)
        first_line = process.stderr.readline()
        assert first_line.startswith("serving"), first_line
        return process

    def connect(self, robot=None, **settings):
        """Run a robot on a thread, and return it. Its timeout is long unless `settings` change it."""
        robot = robot or CountingRobot()
        stop_event = threading.Event()
        window = {robot.observations[0].name: [-1e9, 1e9]}
        settings = {"start": "engage", "window": window, "timeout_s": 2, "max_missed": 1} | settings
        settings.setdefault("endpoint", self.endpoint)

        def run_robot():
            try:
                ontick.connect(robot, until=stop_event, **settings)
            except Exception as error:
                self.errors.append(error)

        thread = threading.Thread(target=run_robot, daemon=True)
        thread.start()
        self.callback(thread.join, 10)
        self.callback(stop_event.set)
        return robot

    def open_raw_client(self, **options):
        return self.enter_context(closing(RawClient(**{"endpoint": self.endpoint} | options)))


def wait_for_robot_status(name="robot", **connection_options):
    """Return the robot's status once it has exactly one session, with at least one tick."""

    def find_status():
        matches = [robot for robot in ontick.status(**connection_options).robots if robot.name == name]
        return matches[0] if len(matches) == 1 and matches[0].ticks else None

    return wait_until(find_status)


def arm_robot(robot, name="robot", **connection_options):
    """Arm `robot` once it has joined, and return it once it applies actions."""
    wait_until(lambda: wait_for_robot_status(name, **connection_options).state in ("disarmed", "faulted"))
    ontick.arm(name, **connection_options)
    robot.wait_for_actions()
    return robot
