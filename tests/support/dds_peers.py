"""Starts the peers of the drivers on DDS, and injects faults into a robot that drives one."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import yaml

import ontick
from ontick import Channel
from ontick.robot_bridge.drivers.unitree.config import MOTOR_NAMES
from tests.support.harness import ONTICK_COMMAND, REPOSITORY_ROOT, wait_for_robot_status
from tests.support.network_namespace import HOST_INTERFACE, ROBOT_INTERFACE
from tests.support.policies import write_linear_policy
from tests.support.waiting import wait_until

ROS_PYTHON = REPOSITORY_ROOT / "build/ros/bin/python"
# Fast DDS's shared memory is not confined to a network namespace.
ROS_ENVIRONMENT = {"PATH": os.environ["PATH"], "FASTDDS_BUILTIN_TRANSPORTS": "UDPv4"}
FAULTS = (
    "kill controller",
    "freeze controller",
    "kill robot",
    "freeze robot",
    "kill watchdog",
    "freeze watchdog",
    "unplug",
)


class Peer:
    """The process of `ros2_peer` or `unitree_peer`. It exits when its input closes."""

    def __init__(self, harness, kind, prefix=(), interface="lo"):
        """`kind` is ros2, go2 or g1."""
        if kind == "ros2":
            command = [ROS_PYTHON, Path(__file__).with_name("ros2_peer.py")]
            environment = ROS_ENVIRONMENT | {"ROS_LOG_DIR": str(harness.directory)}
        else:
            command = [sys.executable, "-m", "tests.support.unitree_peer", kind, interface]
            environment = None
        self.process = harness.start(
            *prefix, *command, stdin=subprocess.PIPE, stderr=None, env=environment, cwd=REPOSITORY_ROOT
        )
        self.update_settings()

    def update_settings(self, **settings):
        """Return each command topic's newest `values`, and `since_s`, the monotonic time of their arrival."""
        print(json.dumps(settings), file=self.process.stdin, flush=True)
        return json.loads(self.process.stdout.readline())

    def get_values(self, topic):
        """Return the newest command on `topic`, or None."""
        return self.update_settings().get(topic, {}).get("values")


def try_arm(name):
    """Return whether the robot armed. It cannot until it has joined and has discovered its peer."""
    try:
        return ontick.arm(name)
    except ontick.OntickError:
        time.sleep(0.1)
        return False


class FaultTrials:
    """A controller and `ontick robot`, which send a constant action to a peer across `link`."""

    def __init__(self, harness, link, kind, **settings):
        self._harness = harness
        self._link = link
        self._topic = "/velocities" if kind == "ros2" else "rt/lowcmd"
        self._peer = Peer(harness, kind, link.robot_prefix, ROBOT_INTERFACE)
        bounds = {"low": -2, "high": 2}
        if kind == "ros2":
            actions = [Channel("wheel", "rad/s", **bounds)]
            commands = {self._topic: {"mode": "velocity", "actions": {"wheel": bounds}}}
            driver = {"ros2": {"joints": {"wheel": {}}, "imu": {}, "commands": commands}}
        else:
            actions = [Channel(name, "rad", **bounds) for name in MOTOR_NAMES[kind]]
            joints = {name: {"stiffness": 40, "damping": 1, **bounds} for name in MOTOR_NAMES[kind]}
            driver = {"unitree": {"robot": kind, "joints": joints}}
        next(iter(driver.values()))["interface"] = HOST_INTERFACE
        settings = {"start": "engage", "window": {"gyro_x": [0, 2]}, "frozen_timeout_s": None} | settings
        self._config_path = harness.directory / "robot.yaml"
        self._config_path.write_text(yaml.safe_dump(settings | driver))
        self._policy_path = write_linear_policy(
            harness.directory / "constant.onnx",
            np.ones((1, len(actions))),
            (Channel("gyro_x", "rad/s"),),
            actions,
        )
        self._controller = self._robot = None

    def run_trial(self, fault):
        """Return the time until the peer has the safe command, which must last when the fault ends.

        An unplugged robot can get no command, so its time counts from the reconnection. The time is
        negative if a stall of the machine stopped the robot before the fault.
        """
        self._arm_robot()
        action, _, target = fault.partition(" ")
        pids = {"controller": self._controller.pid, "robot": self._robot.pid, "watchdog": self._watchdog_pid}
        if action == "unplug":
            self._link.set_connected(False)
            wait_until(lambda: wait_for_robot_status().state == "faulted")
            time.sleep(1)
            start_s = time.monotonic()
            self._link.set_connected(True)
        else:
            start_s = time.monotonic()
            os.kill(pids[target], signal.SIGKILL if action == "kill" else signal.SIGSTOP)
        safe_command = wait_until(self._get_safe_command)
        if target == "watchdog":
            assert self._robot.wait(20) == 1
        elif action == "freeze":
            os.kill(pids[target], signal.SIGCONT)
            wait_until(lambda: wait_for_robot_status().state in ("disarmed", "faulted"))
        time.sleep(0.2)
        assert self._get_safe_command() == safe_command
        if fault == "kill robot":
            wait_until(lambda: [robot.state for robot in ontick.status().robots] == ["lost"])
            ontick.stop("robot", dismiss=True)
        return safe_command["since_s"] - start_s

    def _arm_robot(self):
        if self._controller is None or self._controller.poll() is not None:
            self._controller = self._harness.serve(self._policy_path)
        if self._robot is None or self._robot.poll() is not None:
            self._robot = self._harness.start(*ONTICK_COMMAND, "robot", self._config_path, stderr=None)
            children_path = Path(f"/proc/{self._robot.pid}/task/{self._robot.pid}/children")
            self._watchdog_pid = wait_until(lambda: find_watchdog_pid(children_path))
        wait_until(lambda: try_arm("robot") and self._is_driven())

    def _is_driven(self):
        time.sleep(0.2)
        is_running = wait_for_robot_status().state == "running"
        return is_running and self._peer.get_values(self._topic) and not self._get_safe_command()

    def _get_safe_command(self):
        """Return the peer's command if it is zero velocity, or damping of every motor."""
        command = self._peer.update_settings()[self._topic]
        values = command["values"]
        if self._topic == "/velocities":
            return command if values == [0] else None
        powered_motors = [motor for motor in values["motors"] if any(motor[1:])]
        is_damping = len(powered_motors) in (12, 29) and all(
            motor == [1, 0, 0, 0, 0, 3] for motor in powered_motors
        )
        return command if is_damping else None


def find_watchdog_pid(children_path):
    for pid in children_path.read_text().split():
        if b"dds.watchdog" in Path(f"/proc/{pid}/cmdline").read_bytes():
            return int(pid)
    return None
