"""Whether the drivers on DDS end in their safe state after each fault, and how soon. It needs root."""

import statistics

from benchmarks.common import open_harness, print_line
from tests.support.dds_peers import FAULTS, FaultTrials
from tests.support.network_namespace import RobotLink

TRIAL_COUNT = 20


def run_fault_trials(kind):
    """A trial that does not reach the safe state, or leaves it, raises an error."""
    with RobotLink() as link, open_harness() as harness:
        trials = FaultTrials(harness, link, kind)
        for fault in FAULTS:
            durations_ms = []
            while len(durations_ms) < TRIAL_COUNT:
                if (duration_s := trials.run_trial(fault)) > 0:
                    durations_ms.append(1e3 * duration_s)
            print_line(
                f"{kind}, {fault}: safe in {len(durations_ms)} of {TRIAL_COUNT} trials, "
                f"median {statistics.median(durations_ms):.0f} ms, longest {max(durations_ms):.0f} ms"
            )


def measure_ros2_faults():
    """The time until an rclpy node has a velocity of zero, at 50 Hz with the default timeout."""
    run_fault_trials("ros2")


def measure_unitree_faults():
    """The time until an emulated G1 has the damping command, at 50 Hz with the default timeout."""
    run_fault_trials("g1")


BENCHMARKS = {"ros2-faults": measure_ros2_faults, "unitree-faults": measure_unitree_faults}
