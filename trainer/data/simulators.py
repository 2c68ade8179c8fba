"""A batch of a plan's environments, in this process or divided among workers. Both give the same results."""

import itertools
import logging
import os
from collections.abc import Mapping
from contextlib import ExitStack, closing, suppress
from typing import Any, NamedTuple, Protocol

import msgspec
import numpy as np

from ...core.arrays import Array
from ...core.child_process import ChildProcess, connect_to_parent
from ...core.errors import OntickError
from ...core.logger import logger
from ...sim_bridge.environment.rollout import Rollout
from ..config import TrainConfig
from ..plan import TrainingPlan

_MIN_BATCHED_ENVS_PER_WORKER = 32
_MIN_WORLDS_PER_WORKER = 2
"""With fewer environments than these, a worker's messages cost more than it saves."""


class StepResult(NamedTuple):
    """The state of each environment after a tick."""

    inputs: Array
    rewards: Array
    stop_rewards: Array
    """The part of `rewards` that was charged for the rest of a stopped episode."""
    done: Array
    terminated: Array
    time_ns: Array


class Simulator(Protocol):
    """A tick is `send_actions` and `receive_step`. The caller may do other work between them."""

    def reset(self, seeds: Mapping[int, int]) -> Array:
        """Start episodes, given as {env_index: seed} in ascending order, and return their inputs."""

    def send_actions(self, actions: Array) -> None:
        """Start a tick with [env_count, action_dim] actions, in their units."""

    def receive_step(self) -> StepResult:
        """Wait for the tick to finish."""

    def close(self) -> None:
        """Release the environments."""


def create_simulator(plan: TrainingPlan, env_count: int) -> Simulator:
    """Return `env_count` environments, on as many of `config.workers` processes as they can occupy."""
    min_envs = _MIN_WORLDS_PER_WORKER if plan.task.bytes_per_env else _MIN_BATCHED_ENVS_PER_WORKER
    worker_count = min(plan.config.workers or os.process_cpu_count() or 1, env_count // min_envs)
    if plan.is_pipelined and worker_count > 1:
        return WorkerPool(plan, env_count, worker_count)
    return LocalSimulator(plan, env_count)


class LocalSimulator:
    """A `Simulator` in this process."""

    def __init__(self, plan: TrainingPlan, env_count: int) -> None:
        config = plan.config
        self._rollout = Rollout(plan.task, plan.interface, plan.rate_hz, env_count, config, config.limits)
        self._actions = np.zeros(0)

    def reset(self, seeds: Mapping[int, int]) -> Array:
        """Start episodes, and return those environments' inputs."""
        for env_index, seed in seeds.items():
            self._rollout.reset(env_index, seed)
        return self._rollout.get_inputs(only_reset=True)

    def send_actions(self, actions: Array) -> None:
        """Keep `actions` for `receive_step`."""
        self._actions = actions

    def receive_step(self) -> StepResult:
        """Simulate a tick. The arrays are valid until the next call of any method."""
        rewards = self._rollout.step(self._actions)
        environment = self._rollout.environment
        return StepResult(
            inputs=self._rollout.get_inputs(),
            rewards=rewards,
            stop_rewards=environment.stop_rewards,
            done=environment.done,
            terminated=environment.terminated,
            time_ns=environment.time_ns,
        )

    def close(self) -> None:
        """Release the environments."""
        self._rollout.close()


class _Setup(msgspec.Struct):
    config: TrainConfig
    env_count: int


class _Request(msgspec.Struct, array_like=True):
    """A reset if it has `seeds`, which are text because they exceed 64 bits, and otherwise a tick."""

    actions: bytes = b""
    seeds: dict[int, str] = {}


class _Reply(msgspec.Struct, array_like=True):
    arrays: list[bytes] = []
    error: str = ""


_STEP_DTYPES: tuple[Any, ...] = (np.float32, np.float64, np.float64, np.bool, np.bool, np.int64)


class WorkerPool:
    """A `Simulator` whose workers each step a contiguous range of the environments."""

    def __init__(self, plan: TrainingPlan, env_count: int, worker_count: int) -> None:
        self._input_dim = plan.layout.input_dim
        boundaries = [env_count * index // worker_count for index in range(worker_count + 1)]
        self._workers: list[tuple[ChildProcess, range]] = []
        with ExitStack() as stack:
            for start, end in itertools.pairwise(boundaries):
                worker = stack.enter_context(closing(ChildProcess(__name__, single_core=True)))
                worker.send(_Setup(plan.config, end - start))
                self._workers.append((worker, range(start, end)))
            self._stack = stack.pop_all()

    def reset(self, seeds: Mapping[int, int]) -> Array:
        """Start episodes, and return those environments' inputs."""
        busy_workers = []
        for worker, env_indices in self._workers:
            local_seeds = {
                index - env_indices.start: str(seed) for index, seed in seeds.items() if index in env_indices
            }
            if local_seeds:
                _send_request(worker, _Request(seeds=local_seeds))
                busy_workers.append(worker)
        data = b"".join(_receive_arrays(worker)[0] for worker in busy_workers)
        return np.frombuffer(data, np.float32).reshape(-1, self._input_dim)

    def send_actions(self, actions: Array) -> None:
        """Start a tick in every worker."""
        for worker, env_indices in self._workers:
            local_actions = actions[env_indices.start : env_indices.stop].astype(np.float32)
            _send_request(worker, _Request(local_actions.tobytes()))

    def receive_step(self) -> StepResult:
        """Wait for every worker."""
        replies = [_receive_arrays(worker) for worker, _ in self._workers]
        inputs, *other_arrays = (
            np.frombuffer(bytearray().join(parts), dtype)
            for dtype, *parts in zip(_STEP_DTYPES, *replies, strict=True)
        )
        return StepResult(inputs.reshape(-1, self._input_dim), *other_arrays)

    def close(self) -> None:
        """End the workers."""
        self._stack.close()


def _send_request(worker: ChildProcess, request: _Request) -> None:
    with suppress(OSError):  # a worker that has exited is reported by `_receive_arrays`
        worker.send(request)


def _receive_arrays(worker: ChildProcess) -> list[bytes]:
    try:
        reply = worker.receive(_Reply)
    except EOFError, OSError:
        raise OntickError(f"a simulation worker died with status {worker.process.wait()}") from None
    if reply.error:
        raise OntickError(reply.error)
    return reply.arrays


def main() -> None:
    """Be a worker: answer the parent's requests until it exits."""
    logger.addHandler(logging.NullHandler())  # the parent has logged the same warnings about the task
    parent = connect_to_parent(lambda: os._exit(0))
    with suppress(EOFError, ConnectionError):
        try:
            setup = parent.receive(_Setup)
            simulator = LocalSimulator(TrainingPlan.from_config(setup.config), setup.env_count)
            while True:
                request = parent.receive(_Request)
                if request.seeds:
                    arrays = [simulator.reset({index: int(seed) for index, seed in request.seeds.items()})]
                else:
                    simulator.send_actions(
                        np.frombuffer(request.actions, np.float32).reshape(setup.env_count, -1)
                    )
                    arrays = list(simulator.receive_step())
                parent.send(_Reply([array.tobytes() for array in arrays]))
        except OntickError as error:
            parent.send(_Reply(error=str(error)))


if __name__ == "__main__":
    main()
