"""Signals reach a robot's process, whichever thread runs the robot."""

import os
import resource
import signal
import subprocess
import sys
import time

import pytest

import ontick
from tests.support.harness import run_cli, wait_for_robot_status
from tests.support.waiting import wait_until

pytestmark = pytest.mark.realtime

PROGRAM = """
import os, signal, sys, threading, time
import ontick

class Robot:
    observations = [ontick.Channel("count", "1")]
    actions = [ontick.Channel("echo", "1", -9, 9)]

    def read(self):
        return [0]

    def apply(self, action):
        os.write(1, b"apply ")

    def stop(self, how):
        time.sleep(0.02)  # a signal that is not deferred takes effect during this
        os.write(1, b"stop ")

    def rehearse(self):
        pass

def connect():
    ontick.connect(Robot(), timeout_s=60, max_missed=1)

def start_thread():
    thread = threading.Thread(target=connect, daemon=True)
    thread.start()
    return thread
"""
IN_MAIN_THREAD = "connect()"
IN_OTHER_THREAD = "start_thread(); time.sleep(60)"


class RobotProcess:
    """An armed robot that logs its calls to a file. It runs `PROGRAM` and then `statements`."""

    def __init__(self, harness, statements):
        self._log_path = harness.directory / "calls"
        harness.serve()
        with self._log_path.open("w") as log_file:
            # The kernel discards SIGTSTP in an orphaned process group, which the test's own may be.
            self.process = harness.start(
                sys.executable,
                "-c",
                PROGRAM + statements,
                stdin=subprocess.PIPE,
                stdout=log_file,
                process_group=0,
            )
        resource.prlimit(self.process.pid, resource.RLIMIT_CORE, (0, 0))
        self.arm()

    def arm(self):
        wait_for_robot_status()
        ontick.arm()
        wait_until(lambda: self.get_calls()[-1] == "apply")

    def get_calls(self):
        return self._log_path.read_text().split()

    def send_line(self):
        print(file=self.process.stdin, flush=True)


@pytest.mark.parametrize(
    ("statements", "signal_number", "expected_status"),
    [
        (IN_MAIN_THREAD, signal.SIGHUP, 0),
        (IN_MAIN_THREAD, signal.SIGQUIT, -signal.SIGQUIT),
        (IN_MAIN_THREAD, signal.SIGUSR1, -signal.SIGUSR1),
        (IN_OTHER_THREAD, signal.SIGINT, -signal.SIGINT),
        (IN_OTHER_THREAD, signal.SIGTERM, -signal.SIGTERM),
    ],
)
def test_signal_stops_the_motors_before_it_ends_the_process(
    harness, statements, signal_number, expected_status
):
    robot = RobotProcess(harness, statements)
    robot.process.send_signal(signal_number)
    assert robot.process.wait(10) == expected_status
    assert robot.get_calls()[-2:] == ["apply", "stop"]
    wait_until(lambda: not ontick.status().robots)


@pytest.mark.parametrize("statements", [IN_MAIN_THREAD, IN_OTHER_THREAD])
def test_suspended_robot_stops_first_and_continues_disarmed(harness, statements):
    robot = RobotProcess(harness, statements)
    for _ in range(2):
        robot.process.send_signal(signal.SIGTSTP)
        wait_until(lambda: os.waitid(os.P_PID, robot.process.pid, os.WSTOPPED | os.WNOHANG))
        calls = robot.get_calls()
        assert calls[-2:] == ["apply", "stop"]
        wait_until(lambda: not ontick.status().robots)
        robot.process.send_signal(signal.SIGCONT)
        assert wait_for_robot_status().state == "disarmed"
        assert robot.get_calls() == calls
        robot.arm()


def test_programs_own_handler_runs_after_the_stop_and_is_kept(harness):
    statements = """
thread = start_thread()
input()
signal.signal(signal.SIGTERM, lambda *_: os.write(1, b"handler "))
time.sleep(0.5)
os.kill(os.getpid(), signal.SIGTERM)
thread.join()
signal.raise_signal(signal.SIGTERM)
"""
    robot = RobotProcess(harness, statements)
    robot.send_line()
    assert robot.process.wait(10) == 0
    assert robot.get_calls()[-4:] == ["apply", "stop", "handler", "handler"]


def test_signals_that_do_not_end_the_robots_process_do_not_stop_it(harness):
    statements = """
signal.signal(signal.SIGHUP, signal.SIG_IGN)
signal.signal(signal.SIGUSR1, lambda *_: None)
start_thread()
input()
for number in (signal.SIGHUP, signal.SIGUSR1, signal.SIGWINCH):
    signal.raise_signal(number)
if os.fork() == 0:
    signal.raise_signal(signal.SIGTERM)
    os._exit(0)
os.write(1, f"child{os.waitstatus_to_exitcode(os.wait()[1])} ".encode())
time.sleep(60)
"""
    robot = RobotProcess(harness, statements)
    robot.send_line()
    wait_until(lambda: "child-15" in robot.get_calls())
    time.sleep(0.3)
    assert robot.get_calls()[-1] == "apply"
    assert robot.get_calls().count("stop") == 1


def test_robot_in_a_daemon_thread_stops_when_the_main_thread_ends(harness):
    robot = RobotProcess(harness, "start_thread(); input(); raise RuntimeError")
    robot.send_line()
    assert robot.process.wait(10) == 1
    assert robot.get_calls()[-2:] == ["apply", "stop"]


def test_signal_stops_the_motors_during_the_sign_check(harness, tmp_path):
    (tmp_path / "driver.py").write_text(
        PROGRAM.replace('b"apply ")', 'b"apply ")\n        signal.raise_signal(signal.SIGUSR1)')
    )
    (tmp_path / "robot.yaml").write_text("driver: driver:Robot")
    result = run_cli("robot", tmp_path / "robot.yaml", "--check", input="y\n", timeout=20)
    assert result.returncode == -signal.SIGUSR1
    assert result.stdout.split()[-2:] == ["apply", "stop"]
