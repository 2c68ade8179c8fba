"""Learning in real time on an emulated Furuta pendulum: `python -m benchmarks.live_learning MODE SEED ...`"""

import json
import random
import signal
import subprocess
import sys
import threading
import time
from contextlib import contextmanager

import numpy as np

import ontick
from benchmarks.common import open_harness, print_line
from ontick.core.recording.reader import Recording
from ontick.core.recording.schema import Tick
from tests.support.harness import ONTICK_COMMAND, REPOSITORY_ROOT
from tests.support.waiting import wait_until

TASK = REPOSITORY_ROOT / "examples/furuta/task.yaml"
ROBOT_CONFIG = REPOSITORY_ROOT / "examples/furuta/robot.yaml"
EMULATOR_FLAGS = [
    *("--start", "arm=0", "pole=3.14", "--delay-s", 0.005),
    *("--hidden", "randomise.mass=1.4", "randomise.motors=0.75", "randomise.joint_friction=1.5"),
    *("--noise", "arm_velocity=0.1", "pole_velocity=0.1"),
]
RATE_HZ = 50
TEST_COUNT = 3
TEST_S = 8
BALANCED_COSINE = 0.95


class Rig:
    """The controller, the robot and its emulator, and an operator who arms the robot."""

    def __init__(self, harness, policy):
        self._harness = harness
        self._policy = policy
        self._overrides = [f"serial.port={harness.directory}/port", f"rate_hz={RATE_HZ}", "timeout_s=0.5"]
        self.recordings = []
        self.emulator = None
        self.robot = None
        self.unwinding_count = 0
        self.start_controller()
        self.restart_robot()

    def start_controller(self):
        self.recordings.append(self._harness.directory / f"controller-{len(self.recordings)}.mcap")
        self.controller = self._harness.serve(self._policy, "--record", self.recordings[-1])
        threading.Thread(target=self.controller.stderr.read, daemon=True).start()

    def restart_robot(self):
        """Put the arm in the middle, with the pole hanging at rest."""
        for process in filter(None, (self.robot, self.emulator)):
            process.terminate()
            process.wait()
        emulator_command = [sys.executable, "-m", "examples.emulators", TASK, ROBOT_CONFIG, *self._overrides]
        self.emulator = self._harness.start(*emulator_command, *EMULATOR_FLAGS, cwd=REPOSITORY_ROOT)
        wait_until((self._harness.directory / "port").exists, timeout_s=60)
        self.start_robot()

    def start_robot(self):
        self.robot = self._harness.start(
            *ONTICK_COMMAND, "robot", ROBOT_CONFIG, *self._overrides, "allow_learning=true"
        )

    def start_learner(self, *flags):
        command = [
            *ONTICK_COMMAND,
            "train",
            TASK,
            "--live",
            "--out",
            self._harness.directory / "live",
            "--json",
        ]
        return self._harness.start(*command, *flags, stderr=None)

    def attend_robot(self):
        """Arm a stopped robot, after unwinding an arm that has left the safe range. Return if it runs."""
        if self.robot.poll() is not None:  # it timed its port during a stall, and refused the rate
            self.start_robot()
        try:
            robots = [robot for robot in ontick.status().robots if robot.state != "lost"]
            for robot in robots:
                if robot.state in ("disarmed", "faulted"):
                    ontick.arm(robot.session)
            return any(robot.state == "running" for robot in robots)
        except ontick.OntickError as error:
            if "out of range" in str(error) or "hardware error" in str(error):
                self.unwinding_count += "out of range" in str(error)
                self.restart_robot()
            return False

    def read_driven_ticks(self, index=-1):
        records = Recording(self.recordings[index])
        return [
            record for record in records if isinstance(record.content, Tick) and record.content.sent_action
        ]

    def test_swing_ups(self, policy):
        """From rest, return for each trial the time from which the pole stays up, or None."""
        ontick.swap(policy)
        times_s = []
        for _ in range(TEST_COUNT):
            self.restart_robot()
            wait_until(self.attend_robot, timeout_s=60)
            time.sleep(TEST_S + 0.5)
            ticks = [record.content for record in self.read_driven_ticks()]
            ticks = [tick for tick in ticks if tick.session == ticks[-1].session]
            last_low_tick = max(tick.tick for tick in ticks if tick.observation["pole_cos"] < BALANCED_COSINE)
            stays_up = ticks[-1].tick - last_low_tick >= 3 * RATE_HZ
            times_s.append(last_low_tick / RATE_HZ if stays_up else None)
        return times_s


@contextmanager
def open_rig(seed, *, is_pretrained):
    """Serve a policy from the nominal simulation, or an excitation, which the learner does not start from."""
    with open_harness() as harness:
        if is_pretrained:
            policy = ontick.train(TASK, out=harness.directory / "nominal", seed=seed, workers=1).policy
        else:
            policy = ontick.excite(task=TASK, out=harness.directory / "excite.onnx").policy
        yield harness, Rig(harness, policy), policy


def run_learning_trial(seed, *, is_pretrained, flags=()):
    """Learn with the default settings, and then test the exported policy from rest."""
    with open_rig(seed, is_pretrained=is_pretrained) as (harness, rig, initial_policy):
        report = {"seed": seed}
        if is_pretrained:
            report["initial_swing_up_s"] = rig.test_swing_ups(initial_policy)
            rig.restart_robot()
        learner = rig.start_learner(f"seed={seed}", *flags)
        wait_until((harness.directory / "live/recordings").exists, timeout_s=120)
        while learner.poll() is None:
            rig.attend_robot()
            time.sleep(0.5)
        result = json.loads(learner.stdout.read())
        report |= {
            "robot_s": result["env_steps"] / RATE_HZ,
            "return": result["mean_return"],
            "initial_return": result["initial_return"],
            "unwindings": rig.unwinding_count,
        }
        time.sleep(1.5)  # the learner's lease rejects other swaps
        report["swing_up_s"] = rig.test_swing_ups(result["policy"])
    print_line(json.dumps(report))


def measure_learning_from_scratch():
    """Five seeds learn to swing up and balance with no simulated experience. It takes over an hour."""
    for seed in range(5):
        run_learning_trial(seed, is_pretrained=False)


def measure_recovery():
    """Five policies from the nominal model adapt to a pendulum that is 40% heavier, with a weaker motor."""
    for seed in range(5):
        run_learning_trial(seed, is_pretrained=True)


def measure_missed_ticks():
    """Ticks missed in 10 s at 1 kHz beside the learner and beside a busy loop, in five alternating rounds."""
    missed_counts = {"learner": [], "busy loop": []}
    for _ in range(5):
        for name, counts in missed_counts.items():
            with open_harness() as harness:
                policy = ontick.excite(task=TASK, out=harness.directory / "excite.onnx").policy
                harness.serve(policy, "--rate-hz", 1000, stdout=subprocess.DEVNULL)
                harness.start(*ONTICK_COMMAND, "sim", TASK)
                if name == "learner":
                    harness.start(
                        *ONTICK_COMMAND, "train", TASK, "--live", "--out", harness.directory / "live"
                    )
                else:
                    harness.start(sys.executable, "-c", "while True: pass")
                time.sleep(12)  # the learner's start-up and warm-up
                initial_count = ontick.status().missed_ticks
                time.sleep(10)
                counts.append(ontick.status().missed_ticks - initial_count)
    for name, counts in missed_counts.items():
        print_line(f"beside the {name}: median {np.median(counts):.0f} of {counts}")


def _read_logged_keys(directory):
    records = (
        record for path in directory.glob("*.mcap") if path.stat().st_size for record in Recording(path)
    )
    return {
        (record.content.session, record.content.sequence)
        for record in records
        if isinstance(record.content, Tick)
    }


def _run_kill_trial(harness, rig, learner, victim, rng):
    """Return the new learner, and the seconds of experience lost and of later motion or exploration."""
    wait_until(rig.attend_robot, timeout_s=60)
    start_ns = time.time_ns()
    time.sleep(rng.uniform(2, 4))
    kill_ns = time.time_ns()
    {"learner": learner, "controller": rig.controller, "robot": rig.robot}[victim].send_signal(signal.SIGKILL)
    recording_index = len(rig.recordings) - 1
    if victim == "controller":
        rig.controller.wait()
        rig.start_controller()
    elif victim == "robot":
        rig.start_robot()
    time.sleep(3)
    logged_keys = _read_logged_keys(harness.directory / "live/recordings")
    lost_count = sum(
        start_ns <= record.time_ns <= kill_ns
        and (record.content.session, record.content.sequence) not in logged_keys
        for record in rig.read_driven_ticks(recording_index)
    )
    later_ticks = [record for record in rig.read_driven_ticks() if record.time_ns > kill_ns]
    if victim == "learner":
        later_ticks = [
            record for record in later_ticks if record.content.sent_action != record.content.policy_action
        ]
        learner = _resume_learner(harness, rig)
    return (
        learner,
        lost_count / RATE_HZ,
        max((record.time_ns - kill_ns for record in later_ticks), default=0) / 1e9,
    )


def _resume_learner(harness, rig):
    directory = harness.directory / "live/recordings"
    previous_paths = set(directory.glob("*"))
    learner = rig.start_learner("--resume")
    wait_until(lambda: set(directory.glob("*")) - previous_paths, timeout_s=120)
    return learner


def measure_kills(trial_count=10):
    """SIGKILL at random moments. After it, a robot must not move, or explore without its learner."""
    rng = random.Random(0)
    with open_rig(0, is_pretrained=False) as (harness, rig, _):
        learner = _resume_learner(harness, rig)
        for victim in ("learner", "controller", "robot"):
            results = []
            for _ in range(trial_count):
                learner, *result = _run_kill_trial(harness, rig, learner, victim, rng)
                results.append(result)
            lost_s, continued_s = np.max(results, axis=0)
            activity = "exploration" if victim == "learner" else "motion"
            print_line(
                f"{victim}: at most {lost_s:.2f} s of experience lost, and {continued_s:.2f} s of {activity}",
                f"after the kill; the learner is {'running' if learner.poll() is None else 'DEAD'}",
            )


BENCHMARKS = {
    "live-scratch": measure_learning_from_scratch,
    "live-recovery": measure_recovery,
    "live-ticks": measure_missed_ticks,
    "live-kills": measure_kills,
}

if __name__ == "__main__":
    run_learning_trial(int(sys.argv[2]), is_pretrained=sys.argv[1] == "recovery", flags=sys.argv[3:])
