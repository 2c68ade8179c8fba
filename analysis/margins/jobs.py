"""A batch of episodes as a unit of work, and the worker process that runs such jobs."""

import logging
import os
from contextlib import closing

import msgspec
import numpy as np

from ...core.arrays import Array
from ...core.child_process import connect_to_parent
from ...core.errors import BadInput, OntickError
from ...core.logger import logger
from ...core.pipeline.injection import EpisodeOverride
from ...core.policy.channels import get_bounds
from ...core.policy.levels import convert_levels_to_actions
from ...core.policy.onnx_policy import Actor, Policy
from ...sim_bridge.environment.options import TaskOptions
from ...sim_bridge.tasks import registry
from ...sim_bridge.tasks.provenance import compute_code_digest, compute_file_digests, list_changed_files
from ..evaluator import Evaluator, PolicyFn, Scenario, derive_scoring_seeds
from ..job_pool import ExecuteFn, serve_jobs
from .conditions import Condition, RobotLimits, ScenarioFactory


class Job(msgspec.Struct, frozen=True, array_like=True):
    """The episodes `start` to `stop` of each of `conditions`. Without any, those of a random policy."""

    conditions: tuple[Condition, ...]
    start: int
    stop: int

    @property
    def episode_count(self) -> int:
        """The size of its batch."""
        return max(len(self.conditions), 1) * (self.stop - self.start)


class JobResult(msgspec.Struct, frozen=True, array_like=True):
    """One element for each episode, ordered by condition."""

    returns: list[float]
    failed: list[bool]


class JobContext(msgspec.Struct, frozen=True, kw_only=True):
    """All that determines a job's result besides the job itself."""

    policy_digest: str
    policy_file: bytes = b""
    task: str
    options: TaskOptions
    robot: RobotLimits | None
    seed: int
    file_digests: dict[str, str]
    code_digest: str


def run_job(job: Job, policy: Policy, scenarios: ScenarioFactory, seed: int) -> JobResult:
    """Run `job` in this process."""
    seeds = derive_scoring_seeds(seed, job.stop, job.start)
    if not job.conditions:
        scenario = Scenario(scenarios.task, policy.contract.rate_hz)
        with closing(Evaluator(scenario, policy.contract, len(seeds))) as evaluator:
            random_policy = _create_random_policy(policy, scenarios.task.levels, [seed, job.start])
            returns, failed = evaluator.run_episodes(random_policy, seeds)
        return JobResult(returns.tolist(), failed.tolist())
    # The pipeline is built for the largest values, and each episode overrides them with its own.
    largest_condition = job.conditions[0]._replace(
        delay_s=max(condition.delay_s for condition in job.conditions),
        noise_std=max(condition.noise_std for condition in job.conditions),
    )
    overrides = []
    if len(job.conditions) > 1:
        overrides = [
            EpisodeOverride(condition.delay_s, condition.noise_std)
            for condition in job.conditions
            for _ in seeds
        ]
    scenario = scenarios.create_scenario(largest_condition)
    with closing(Evaluator(scenario, policy.contract, job.episode_count)) as evaluator:
        actor = Actor(policy, evaluator.batch_size)
        try:
            returns, failed = evaluator.run_episodes(actor, seeds * len(job.conditions), overrides)
        except BadInput:
            raise
        except OntickError as error:
            raise OntickError(f"at {largest_condition.label}: {error}") from None
    return JobResult(returns.tolist(), failed.tolist())


def _create_random_policy(policy: Policy, level_count: int | None, seed: list[int]) -> PolicyFn:
    rng = np.random.default_rng(seed)
    low, high = get_bounds(policy.contract.actions)

    def sample_actions(inputs: Array) -> Array:
        fractions = rng.random((len(inputs), len(low)))
        actions: Array
        if level_count:
            actions = convert_levels_to_actions(np.floor(fractions * level_count), level_count, low, high)
        else:
            actions = low + (high - low) * fractions
        return actions

    return sample_actions


def _create_executor(encoded_context: bytes) -> ExecuteFn:
    context = msgspec.msgpack.decode(encoded_context, type=JobContext)
    if compute_code_digest() != context.code_digest:
        raise OntickError("a worker has another version of ontick")
    policy = Policy(context.policy_file)
    if policy.digest != context.policy_digest:
        raise OntickError("the policy file changed while it was read")
    task = registry.load_task(context.task, context.options)
    if changed_files := list_changed_files(context.file_digests, compute_file_digests(task)):
        raise OntickError(f"{', '.join(changed_files)} changed, or a worker has another version")
    scenarios = ScenarioFactory(policy.contract, task, context.task, context.options, context.robot)

    def execute_job(encoded_job: bytes) -> bytes:
        job = msgspec.msgpack.decode(encoded_job, type=Job)
        return msgspec.msgpack.encode(run_job(job, policy, scenarios, context.seed))

    return execute_job


if __name__ == "__main__":
    logger.addHandler(logging.NullHandler())  # the parent has logged the same warnings about the task
    serve_jobs(connect_to_parent(lambda: os._exit(0)), _create_executor)
