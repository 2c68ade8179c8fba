"""Where a search's jobs run: in this process, in workers or on a cluster. All give the same results."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

import msgspec

from ...core.errors import OntickError
from ...core.policy.onnx_policy import Policy
from ...sim_bridge.tasks import registry
from ..job_pool import JobPool, open_job_pool
from . import jobs
from .conditions import ScenarioFactory
from .config import MarginConfig
from .job_cache import JobCache
from .jobs import Job, JobContext, JobResult
from .results import Provenance


class JobRunner:
    """With `cache_path`, it stores each result there, and reuses those that it finds."""

    def __init__(
        self,
        policy: Policy,
        scenarios: ScenarioFactory,
        config: MarginConfig,
        provenance: Provenance,
        cache_path: Path | None = None,
    ) -> None:
        self._policy = policy
        self._scenarios = scenarios
        self._seed = config.seed
        task_name = scenarios.task_name
        # A task in Python may exist only in the caller's process.
        is_loadable = registry.is_task_file(task_name) or registry.find_builtin_name(task_name)
        worker_count = config.workers or (os.process_cpu_count() if is_loadable else 1)
        context = JobContext(
            policy_digest=policy.digest,
            task=os.fspath(Path(task_name).absolute()) if registry.is_task_file(task_name) else task_name,
            options=scenarios.options,
            robot=scenarios.robot,
            seed=config.seed,
            file_digests=provenance.file_digests,
            code_digest=provenance.code_digest,
        )
        self._cache = JobCache(cache_path, msgspec.msgpack.encode(context)) if cache_path else None
        self._pool: JobPool | None = None
        if config.cluster or worker_count != 1:
            context = msgspec.structs.replace(context, policy_file=Path(policy.source).read_bytes())
            self._pool = open_job_pool(
                jobs.__name__, config.workers, config.cluster, msgspec.msgpack.encode(context)
            )

    def run_jobs(self, due_jobs: Sequence[Job]) -> Iterator[tuple[Job, JobResult]]:
        """Yield each job with its result, in any order."""
        stored_results = self._cache.results if self._cache else {}
        yield from ((job, stored_results[job]) for job in due_jobs if job in stored_results)
        for job, result in self._simulate_jobs([job for job in due_jobs if job not in stored_results]):
            if self._cache:
                self._cache.append(job, result)
            yield job, result

    def delete_cache(self) -> None:
        """Discard the stored results."""
        if self._cache:
            self._cache.path.unlink(missing_ok=True)

    def close(self) -> None:
        """End the workers."""
        if self._pool:
            self._pool.close()

    def _simulate_jobs(self, due_jobs: Sequence[Job]) -> Iterator[tuple[Job, JobResult]]:
        if not self._pool:
            for job in due_jobs:
                yield job, jobs.run_job(job, self._policy, self._scenarios, self._seed)
            return
        for job, reply in self._pool.run_jobs({job: msgspec.msgpack.encode(job) for job in due_jobs}):
            if reply.error:
                raise OntickError(f"a simulation failed: {reply.error}")
            yield job, msgspec.msgpack.decode(reply.data, type=JobResult)
