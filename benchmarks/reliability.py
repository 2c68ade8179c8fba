"""The controller under admin commands, faulty clients, many robots, long runs and failures."""

import itertools
import json
import signal
import statistics
import subprocess
import sys
import time
from pathlib import Path

import ontick
from benchmarks.common import (
    open_harness,
    print_line,
    read_busy_time_s,
    read_cpu_time_s,
    read_memory_mb,
    run_bare_loop,
    train_policy,
)
from tests.support import fault_injection
from tests.support.fake_robots import CountingRobot
from tests.support.harness import ONTICK_COMMAND, REPOSITORY_ROOT, wait_for_robot_status

MANY_ROBOTS_COMMAND = [sys.executable, "-m", "benchmarks.many_robots"]


def _serve_simulator(harness, policy, *flags):
    controller = harness.serve(policy, "--rate-hz", 1000, *flags)
    simulator = harness.start(
        *ONTICK_COMMAND, "sim", "benchmarks.common:HOUR_TASK", "--name", "sim", cwd=REPOSITORY_ROOT
    )
    wait_for_robot_status("sim")
    return controller, simulator


def measure_admin_overhead():
    """Ticks missed in 5 s at 1 kHz: idle, recording, watched, and through 100 swaps. Five rounds."""
    missed_counts = {name: [] for name in ("bare loop", "idle", "recording", "status --watch", "100 swaps")}
    with open_harness() as harness:
        policy = train_policy(harness)
        for round_index in range(5):
            missed_counts["bare loop"].append(round(run_bare_loop(5)[0] * 5000))
            for name in list(missed_counts)[1:]:
                flags = ["--record", harness.directory / f"{round_index}.mcap"] if name == "recording" else []
                processes = list(_serve_simulator(harness, policy, "--blend-s", 0.02, *flags))
                if name == "status --watch":
                    processes.append(harness.start(*ONTICK_COMMAND, "status", "--watch"))
                    processes[-1].stdout.readline()
                initial_missed_count = ontick.status().missed_ticks
                end_s = time.monotonic() + 5
                swap_count = 100 if name == "100 swaps" else 0
                for remaining_count in range(swap_count, 0, -1):
                    ontick.swap(policy)
                    time.sleep(max(0, end_s - time.monotonic() - 0.05 * (remaining_count - 1)))
                time.sleep(max(0, end_s - time.monotonic()))
                missed_counts[name].append(ontick.status().missed_ticks - initial_missed_count)
                for process in reversed(processes):
                    process.terminate()
                    process.wait()
    for name, counts in missed_counts.items():
        print_line(f"{name:15} median {statistics.median(counts):3} of {counts}")


def measure_isolation():
    """A healthy robot's latency at 1 kHz: alone, beside a frozen robot, and beside a flooder. Five rounds."""
    samples = {name: [] for name in ("alone", "frozen", "flooder")}
    with open_harness() as harness:
        harness.serve(None, "--rate-hz", 1000)
        harness.start(sys.executable, "-m", "benchmarks.reliability", cwd=REPOSITORY_ROOT)
        wait_for_robot_status("healthy")
        for _ in range(5):
            for name, results in samples.items():
                ontick.arm("healthy")
                arguments = {"frozen": (1, 30), "flooder": ("flood", 30)}.get(name)
                faulty_client = None
                if arguments:
                    faulty_client = harness.start(*MANY_ROBOTS_COMMAND, *arguments, cwd=REPOSITORY_ROOT)
                time.sleep(1.5)
                if name == "frozen":  # its session lasts for one more second
                    faulty_client.send_signal(signal.SIGSTOP)
                time.sleep(1)
                status = wait_for_robot_status("healthy")
                results.append((status.latency_p50_s, status.latency_p99_s, status.state == "running"))
                if faulty_client:
                    faulty_client.kill()
                    faulty_client.wait()
    for name, results in samples.items():
        p50s_s, p99s_s, running = zip(*results, strict=True)
        medians = (
            f"p50 {statistics.median(p50s_s) * 1e6:.0f} us, p99 {statistics.median(p99s_s) * 1e6:.0f} us"
        )
        print_line(f"{name:8} {medians}; still running in {sum(running)} of {len(running)}")


def measure_many_robots():
    """Actions a second for each of many robots at 100 Hz, all in one other process on this machine."""
    for scheme, robot_count in itertools.product(("ipc", "unix"), (200, 400)):
        with open_harness() as harness:
            harness.endpoint = f"{scheme}://{harness.directory}/controller"
            controller = harness.serve(None, "--rate-hz", 100)
            log_reader = harness.start("cat", stdin=controller.stderr, stdout=subprocess.DEVNULL)
            initial_cpu_s = read_cpu_time_s(controller.pid)
            initial_busy_s = read_busy_time_s()
            robots = harness.start(
                *MANY_ROBOTS_COMMAND, robot_count, 10, harness.endpoint, cwd=REPOSITORY_ROOT
            )
            lowest_hz, mean_hz = json.loads(robots.stdout.read())
            status = ontick.status()
            controller_cpu_s = read_cpu_time_s(controller.pid) - initial_cpu_s
            total_cpu_s = read_busy_time_s() - initial_busy_s
            log_reader.kill()
        print_line(
            f"{scheme}, {robot_count} robots: mean {mean_hz:.1f} Hz, lowest {lowest_hz:.1f} Hz,",
            f"{status.missed_ticks} missed;",
            f"cores busy: {controller_cpu_s / 11:.2f} for the controller, {total_cpu_s / 11:.2f} in all",
        )


def run_soak_test():
    """Resident memory, without mapped files, over 10 minutes at 1 kHz, with recording, noise and delay."""
    with open_harness() as harness:
        flags = "--record", harness.directory / "soak.mcap", "--noise-std", 0.001, "--delay-s", 0.005
        controller, simulator = _serve_simulator(harness, train_policy(harness), *flags)
        harness.start("cat", stdin=controller.stderr, stdout=subprocess.DEVNULL)
        writer_pid = int(Path(f"/proc/{controller.pid}/task/{controller.pid}/children").read_text())
        pids = {"controller": controller.pid, "simulator": simulator.pid, "writer": writer_pid}
        time.sleep(5)
        initial_memory_mb = {name: read_memory_mb(pid) for name, pid in pids.items()}
        time.sleep(600)
        for name, pid in pids.items():
            print_line(f"{name}: from {initial_memory_mb[name]:.1f} MB to {read_memory_mb(pid):.1f} MB")
        status = ontick.status()
        print_line(f"{status.ticks} ticks, {status.dropped_records} records dropped")


def measure_stop_times():
    """20 trials of each failure under an armed robot at 50 Hz. The partition needs root."""
    for fault in ("kill", "freeze", "restart", "partition"):
        with open_harness() as harness:
            if fault == "partition":
                stop_times_s, invalid_actions = fault_injection.run_partition_trials_in_namespaces(20)
            else:
                robot, stop_times_s = fault_injection.run_process_trials(harness, fault, 20)
                invalid_actions = robot.find_invalid_actions(fault_injection.MAX_AGE_S)
        timely_count = sum(
            stop_time_s <= fault_injection.TIMEOUT_S + fault_injection.PERIOD_S
            for stop_time_s in stop_times_s
        )
        print_line(
            f"{fault:10} stopped within the timeout and a period in {timely_count} of {len(stop_times_s)};",
            f"median {statistics.median(stop_times_s) * 1e3:.1f} ms,",
            f"slowest {max(stop_times_s) * 1e3:.1f} ms;",
            f"{len(invalid_actions)} invalid actions applied",
        )


BENCHMARKS = {
    "disturbance": measure_admin_overhead,
    "neighbours": measure_isolation,
    "crowd": measure_many_robots,
    "soak": run_soak_test,
    "failures": measure_stop_times,
}

if __name__ == "__main__":
    ontick.connect(CountingRobot(), name="healthy", rate_hz=1000)
