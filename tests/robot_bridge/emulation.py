"""Runs an emulated device behind a pseudo-terminal, in a process or on a thread of the test."""

import json
import subprocess
import sys
import threading
from collections import defaultdict
from contextlib import contextmanager

import ontick
from examples.emulators.event_loop import run_iteration
from tests.support.harness import REPOSITORY_ROOT
from tests.support.waiting import wait_until


class EmulatorProcess:
    """`python -m examples.emulators` with `arguments`. It ends with `harness`."""

    def __init__(self, harness, *arguments):
        command = sys.executable, "-m", "examples.emulators", *arguments
        self.process = harness.start(*command, stdin=subprocess.PIPE, cwd=REPOSITORY_ROOT)
        assert self.process.stdout.readline() == "ready\n"

    def call_console(self, *call):
        """Call a method of the emulator's `Console`, and return its result."""
        print(json.dumps(call), file=self.process.stdin, flush=True)
        return json.loads(self.process.stdout.readline())


class StaticBody(defaultdict):
    """Signal values by name. The joints do not move; `targets` holds the last action of each."""

    def __init__(self):
        super().__init__(float)
        self.targets = {}

    def drive_joint(self, joint, action, drive=None):
        self.targets[joint] = action

    def release_joint(self, joint):
        self.targets.pop(joint, None)

    def advance_to_wall_clock(self):
        pass


@contextmanager
def run_in_thread(device, body, cable):
    """Run `device` until the context exits."""
    stop_event = threading.Event()

    def run_until_stopped():
        while not stop_event.is_set():
            run_iteration(device, body, cable)

    thread = threading.Thread(target=run_until_stopped)
    thread.start()
    try:
        yield
    finally:
        stop_event.set()
        thread.join()


def dismiss_lost_robot():
    """A robot whose process ends without a confirmed stop stays listed until it is dismissed."""
    wait_until(lambda: [robot.state for robot in ontick.status().robots] == ["lost"])
    ontick.stop("robot", dismiss=True)
    assert not ontick.status().robots
