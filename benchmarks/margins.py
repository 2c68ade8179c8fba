"""What `margin` finds for the built-in tasks, and how long it takes.

To time a policy of your own: python -m benchmarks.margins POLICY TASK_FILE
"""

import sys
import tempfile
import time

import ontick
from benchmarks.common import print_line
from ontick.analysis.report.margin_plots import draw_maps
from tests.support.harness import REPOSITORY_ROOT, run_cli_json

TIMING_AXES = "delay_s,rate_hz,noise_std"
LIVE_RUN_COUNT = 3
DELAYED_CONFIGS = {"cartpole": [0, 0.2], REPOSITORY_ROOT / "examples/any-delay.yaml": [0, 0.15]}


def measure_margins():
    """One config with and without its range of delays. It also draws docs/margins-*.png."""
    for config, delay_s in DELAYED_CONFIGS.items():
        for name, trained_with in (("plain", 0), ("delayed", delay_s)):
            with tempfile.TemporaryDirectory() as directory:
                policy = ontick.train(config, out=directory, delay_s=trained_with).policy
                start_s = time.perf_counter()
                margins = ontick.margin(policy, axes=TIMING_AXES)
            thresholds = {axis: (sweep.edge, sweep.interval) for axis, sweep in margins.sweeps.items()}
            print_line(f"{margins.task}, {name}: return {margins.clean_return:.0f}, {thresholds};")
            print_line(f"  margin takes {time.perf_counter() - start_s:.1f} s")
            if config == "cartpole":
                draw_maps(margins).savefig(REPOSITORY_ROOT / f"docs/margins-{name}.png", dpi=90)


def measure_live_agreement():
    """How many of the checks of `margin --live` agree, in three runs on each task."""
    for task in ("cartpole", "inverted-pendulum"):
        with tempfile.TemporaryDirectory() as directory:
            policy = ontick.train(task, out=directory).policy
            for seed in range(LIVE_RUN_COUNT):
                checks = ontick.margin(policy, axes=TIMING_AXES, live=True, maps=False, seed=seed).live
                print_line(
                    f"{task}, seed {seed}: {sum(check.agrees for check in checks)} of {len(checks)} agree"
                )


def time_policy(policy, task):
    """The command's wall time for the delay alone, and for every axis."""
    for label, flags in (("delay_s", ["--axes", "delay_s"]), ("every axis", [])):
        start_s = time.perf_counter()
        margins = run_cli_json("margin", policy, "--task", task, *flags, timeout=None)
        duration_s = time.perf_counter() - start_s
        print_line(f"{label}: {duration_s:.0f} s for {len(margins['sweeps'])} sweeps; {margins['ranges']}")


BENCHMARKS = {"margins": measure_margins, "live-margins": measure_live_agreement}

if __name__ == "__main__":
    time_policy(*sys.argv[1:])
