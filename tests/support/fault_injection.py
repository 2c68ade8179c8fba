"""Ways for a controller to fail under an armed robot. Tests try each a few times, the benchmark 20."""

import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager

import ontick
from tests.support.harness import REPOSITORY_ROOT, ProcessHarness, arm_robot, wait_for_robot_status
from tests.support.waiting import wait_until

TIMEOUT_S = 0.1
PERIOD_S = 0.02
MAX_AGE_S = 0.04


def _measure_stop_time(robot, fail, recover, **connection_options):
    """The time from the last action to the stop. The robot must then stay still until it is armed again."""
    arm_robot(robot, **connection_options)
    stop_count = len(robot.stops)
    fail()
    wait_until(lambda: len(robot.stops) > stop_count)
    apply_count = len(robot.applied)
    recover()
    wait_until(lambda: wait_for_robot_status(**connection_options).state in ("disarmed", "faulted"))
    time.sleep(3 * PERIOD_S)
    assert len(robot.applied) == apply_count, "it moved without being armed"
    return robot.stops[stop_count][0] - robot.applied[-1][0]


def run_process_trials(harness, fault, trial_count):
    """Inject `fault`, "kill", "restart" or "freeze". Return the robot and each stop time in seconds."""
    controllers = [harness.serve()]
    robot = harness.connect(timeout_s=None)

    def start_controller():
        controllers[-1].wait()
        controllers.append(harness.serve())

    def restart_controller():  # with no pause, so that the new controller may meet the old session
        controllers[-1].kill()
        start_controller()

    fail, recover = {
        "kill": (lambda: controllers[-1].kill(), start_controller),
        "restart": (restart_controller, lambda: None),
        "freeze": (
            lambda: controllers[-1].send_signal(signal.SIGSTOP),
            lambda: controllers[-1].send_signal(signal.SIGCONT),
        ),
    }[fault]
    return robot, [_measure_stop_time(robot, fail, recover) for _ in range(trial_count)]


@contextmanager
def create_namespaces():
    """Two new network namespaces, 10.0.0.1 and 10.0.0.2, joined by a veth pair named `wire`."""
    names = [f"ontick-{side}-{os.getpid()}" for side in ("controller", "robot")]
    try:
        for name in names:
            _run_ip("netns", "add", name)
        _run_ip(
            "-n", names[0], "link", "add", "wire", "type", "veth", "peer", "name", "wire", "netns", names[1]
        )
        for host, name in enumerate(names, 1):
            _run_ip("-n", name, "address", "add", f"10.0.0.{host}/24", "dev", "wire")
            _run_ip("-n", name, "link", "set", "wire", "up")
        yield names
    finally:
        for name in names:
            subprocess.run(["ip", "netns", "delete", name], capture_output=True)


def run_partition_trials(trial_count):
    """Print the stop times and the invalid actions as JSON. This runs in the robot's namespace."""
    controller_namespace = sys.argv[1]
    endpoint = "tcp://10.0.0.1:5555"
    with tempfile.TemporaryDirectory() as directory, ProcessHarness(directory) as harness:
        ontick.keys(directory, robots=["robot"])
        harness.serve(
            None,
            "--endpoint",
            endpoint,
            "--keys",
            directory,
            prefix=["ip", "netns", "exec", controller_namespace],
        )
        keys = {
            "key": f"{directory}/robots/robot.key_secret",
            "controller_key": f"{directory}/controller.key",
        }
        robot = harness.connect(timeout_s=None, endpoint=endpoint, **keys)

        def get_link_setter(state):
            return lambda: _run_ip("-n", controller_namespace, "link", "set", "wire", state)

        stop_times_s = [
            _measure_stop_time(robot, get_link_setter("down"), get_link_setter("up"), endpoint=endpoint)
            for _ in range(trial_count)
        ]
    print(json.dumps([stop_times_s, robot.find_invalid_actions(MAX_AGE_S + PERIOD_S)]))


def run_partition_trials_in_namespaces(trial_count):
    """Take the link down `trial_count` times. Return the stop times in seconds, and the invalid actions."""
    with create_namespaces() as (controller_namespace, robot_namespace):
        code = (
            f"from tests.support import fault_injection; fault_injection.run_partition_trials({trial_count})"
        )
        command = ["ip", "netns", "exec", robot_namespace, sys.executable, "-c", code, controller_namespace]
        return json.loads(
            subprocess.run(command, cwd=REPOSITORY_ROOT, stdout=subprocess.PIPE, check=True).stdout
        )


def _run_ip(*arguments):
    subprocess.run(["ip", *arguments], check=True)
