"""A baseline timing loop, readers of /proc, and a harness in a temporary directory."""

import dataclasses
import os
import re
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from ontick.sim_bridge.tasks.inverted_pendulum import SINGLE
from tests.support.harness import ProcessHarness, run_cli_json

HOUR_TASK = dataclasses.replace(SINGLE, episode_s=3600)
HALF_MINUTE_TASK = dataclasses.replace(SINGLE, episode_s=30)
_BUSY_WAIT_NS = 150_000


def print_line(*values, **options):
    """Print and flush, so that a long benchmark shows its progress through a pipe."""
    print(*values, flush=True, **options)


def run_bare_loop(duration_s, rate_hz=1000):
    """Only sleep and spin. Return the fraction of missed ticks, and the p99 period error in seconds."""
    period_ns = round(1e9 / rate_hz)
    tick_times_ns = []
    start_ns = time.monotonic_ns()
    while (now_ns := time.monotonic_ns()) < start_ns + duration_s * 1e9:
        deadline_ns = now_ns + period_ns - (now_ns - start_ns) % period_ns
        if deadline_ns - now_ns > _BUSY_WAIT_NS:
            time.sleep((deadline_ns - now_ns - _BUSY_WAIT_NS) / 1e9)
        while (now_ns := time.monotonic_ns()) < deadline_ns:
            pass
        tick_times_ns.append(now_ns)
    missed_fraction = max(0, 1 - len(tick_times_ns) / (duration_s * rate_hz))
    period_errors_ns = np.abs(np.diff(tick_times_ns) - period_ns)
    return missed_fraction, np.percentile(period_errors_ns, 99) / 1e9


def read_steal_time_s():
    """Return the CPU time that the host has withheld from this virtual machine."""
    return int(Path("/proc/stat").read_text().split()[8]) / os.sysconf("SC_CLK_TCK")


def read_busy_time_s():
    """Return the CPU time that all cores have spent on processes and interrupts."""
    user, nice, system, _, _, *interrupts = map(int, Path("/proc/stat").read_text().split()[1:8])
    return (user + nice + system + sum(interrupts)) / os.sysconf("SC_CLK_TCK")


def read_cpu_time_s(pid):
    """Return the user and system CPU time of the process `pid`."""
    return sum(map(int, Path(f"/proc/{pid}/stat").read_text().split()[13:15])) / os.sysconf("SC_CLK_TCK")


def read_memory_mb(pid, key="RssAnon"):
    """Return the field `key` of the process's status. The default is resident memory without mapped files."""
    return int(re.search(rf"{key}:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) * 1024 / 1e6


@contextmanager
def open_harness():
    """Yield a `ProcessHarness` with a default endpoint of its own."""
    with tempfile.TemporaryDirectory(dir="/tmp") as directory, ProcessHarness(directory) as harness:
        os.environ["ONTICK_RUNTIME_DIR"] = directory
        try:
            yield harness
        finally:
            del os.environ["ONTICK_RUNTIME_DIR"]


def train_policy(harness, task="inverted-pendulum", *overrides):
    """Train the preset `task` with KEY=VALUE `overrides` in a subprocess, and return the policy's path."""
    return run_cli_json("train", task, "--out", harness.directory / "run", *overrides)["policy"]
