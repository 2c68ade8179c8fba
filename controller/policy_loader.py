"""Loads, checks and frees policies on a thread of its own, so that no tick waits for them."""

import queue
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from pathlib import Path

import numpy as np

from ..core.errors import BadInput, error_context
from ..core.policy.onnx_policy import Actor, Policy
from ..core.realtime.clock import ClockName, now_ns, to_period_ns
from ..core.realtime.scheduling import reset_scheduling
from .config import MAX_ROBOTS
from .policy_runner import PolicyRunner
from .tick_scheduler import TickScheduler

_TIMING_ATTEMPTS = 5


class PolicyLoader:
    """Runs one job at a time, in the order of submission."""

    def __init__(self, policy_runner: PolicyRunner, scheduler: TickScheduler, clock: ClockName) -> None:
        self._policy_runner = policy_runner
        self._scheduler = scheduler
        self._has_deadlines = clock != "lockstep"
        self._jobs: queue.SimpleQueue[Callable[[], None] | None] = queue.SimpleQueue()
        # A daemon, unlike an executor's thread, cannot keep the process alive on a disk that hangs.
        threading.Thread(target=self._run_jobs, name="ontick-loader", daemon=True).start()

    def load_policy(self, path: str, batch_size: int) -> Future[Actor]:
        """Start loading the policy at `path`, to run for `batch_size` robots."""
        future: Future[Actor] = Future()
        self._jobs.put(partial(self._resolve_future, future, path, max(batch_size, 1)))
        return future

    def release_policies(self, policies: list[Policy]) -> None:
        """Free the models of `policies`, which must not be called again."""
        for policy in policies:
            self._jobs.put(policy.close)

    def close(self) -> None:
        """End the thread once its jobs are done."""
        self._jobs.put(None)

    def _run_jobs(self) -> None:
        reset_scheduling()
        sys.setprofile(self._sleep_during_tick)
        while job := self._jobs.get():
            job()
            del job  # it may refer to a policy

    def _sleep_during_tick(self, *_: object) -> None:
        """Sleep through the busy part of a tick. Called around each of this thread's calls.

        The loop releases the GIL a dozen times in a tick, and would have to wait for it each time.
        """
        if sleep_ns := self._scheduler.get_time_until_idle_ns(now_ns()):
            time.sleep(sleep_ns / 1e9)

    def _resolve_future(self, future: Future[Actor], path: str, batch_size: int) -> None:
        try:
            future.set_result(self._create_actor(path, batch_size))
        except Exception as error:
            future.set_exception(error.with_traceback(None))  # the traceback's frames refer to the model

    def _create_actor(self, path: str, batch_size: int) -> Actor:
        if Path(path).exists() and not Path(path).is_file():
            raise BadInput(f"{path} is not a file")
        policy = Policy.load(path)
        try:
            with error_context(path):
                self._policy_runner.validate_swap(policy.contract)
                self._validate_inference_time(policy, batch_size)
        except BadInput:
            policy.close()
            raise
        return Actor(policy, MAX_ROBOTS)

    def _validate_inference_time(self, policy: Policy, batch_size: int) -> None:
        """Warm `policy` up, and raise BadInput if it needs more than a period: the robots would fault."""
        inputs = np.zeros((batch_size, policy.contract.width), np.float32)
        rate_hz = self._policy_runner.rate_hz
        policy(inputs)
        if not self._has_deadlines:
            return
        durations_ns = []
        profile_function = sys.getprofile()
        sys.setprofile(None)  # its calls would be counted
        for _ in range(_TIMING_ATTEMPTS):
            start_ns = time.thread_time_ns()
            policy(inputs)
            durations_ns.append(time.thread_time_ns() - start_ns)
            if durations_ns[-1] <= to_period_ns(rate_hz):
                break
        sys.setprofile(profile_function)
        if min(durations_ns) > to_period_ns(rate_hz):
            raise BadInput(
                f"its inference takes {min(durations_ns) / 1e6:.3g} ms at a batch size of {batch_size}, "
                f"but the period at {rate_hz:g} Hz is {1e3 / rate_hz:.3g} ms"
            )
