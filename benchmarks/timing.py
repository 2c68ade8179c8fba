"""The timing of the control loop, and the startup time of commands."""

import statistics
import time

from benchmarks.common import (
    open_harness,
    print_line,
    read_memory_mb,
    read_steal_time_s,
    run_bare_loop,
    train_policy,
)
from tests.support.harness import REPOSITORY_ROOT, run_cli, run_cli_json


def measure_kilohertz_loop():
    """30 s at 1 kHz with the PyBullet pendulum, with and without a 10 ms delay, between bare loops."""
    with open_harness() as harness:
        policy = train_policy(harness, "inverted-pendulum", "delay_s=[0, 0.02]")
        for delay_s in (0, 0.01) * 2:
            missed_fraction, error_s = run_bare_loop(10)
            print_line(
                f"bare loop:      {missed_fraction:.2%} missed, period error p99 {error_s * 1e6:.0f} us"
            )
            initial_steal_s = read_steal_time_s()
            flags = "--task", "benchmarks.common:HALF_MINUTE_TASK", "--rate-hz", 1000, "--delay-s", delay_s
            report = run_cli_json("run", policy, *flags, cwd=REPOSITORY_ROOT)
            print_line(
                f"delay {delay_s:<4} s:   {report['missed_ticks'] / 30_000:.2%} missed,",
                f"period error p99 {report['period_error_p99_s'] * 1e6:.0f} us,",
                f"applied {report['rate_hz']:.1f} Hz,",
                f"round trip {report['delay_s'] * 1e3:.3f} ms,",
                f"latency p99 {report['latency_p99_s'] * 1e6:.0f} us,",
                f"steal time {read_steal_time_s() - initial_steal_s:.2f} s",
            )


def measure_startup():
    """The time until the controller listens, its peak memory with a robot, and the quick commands."""

    def measure_median_s(function):
        durations_s = []
        for _ in range(7):
            start_s = time.perf_counter()
            result = function()
            durations_s.append(time.perf_counter() - start_s)
            if hasattr(result, "terminate"):
                result.terminate()
                result.wait()
        return statistics.median(durations_s)

    with open_harness() as harness:
        policy = train_policy(harness, "pendulum")
        print_line(f"serve is ready in {measure_median_s(lambda: harness.serve(policy)):.2f} s")
        controller = harness.serve(policy, "--rate-hz", 1000)
        run_cli("sim", "pendulum", "--episodes", 1)
        print_line(f"its peak memory is {read_memory_mb(controller.pid, 'VmHWM'):.0f} MB")
        for command in ("--help", "status"):
            print_line(
                f"ontick {command} takes {measure_median_s(lambda command=command: run_cli(command)):.2f} s"
            )


def measure_demo():
    """`ontick demo`, from start to end."""
    with open_harness() as harness:
        start_s = time.perf_counter()
        result = run_cli_json("demo", cwd=harness.directory)
        print_line(f"{time.perf_counter() - start_s:.1f} s, return {result['run']['mean_return']:.0f}")


BENCHMARKS = {
    "kilohertz": measure_kilohertz_loop,
    "start-up": measure_startup,
    "demo": measure_demo,
}
