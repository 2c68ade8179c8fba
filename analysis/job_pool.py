"""Runs encoded jobs in worker processes, locally or on a Dask cluster. A crash ends only its own job."""

import hashlib
import os
import threading
from collections.abc import Callable, Generator, Mapping
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import suppress
from typing import Any, Protocol

import msgspec

from ..core.child_process import ChildProcess, MessageChannel
from ..core.errors import BadInput, OntickError, require_extra
from ..core.transport.protocol import sanitize_text

type ExecuteFn = Callable[[bytes], bytes]

_DASK_CONNECT_TIMEOUT_S = 10
_thread_state = threading.local()


class Reply(msgspec.Struct, frozen=True):
    """A job's encoded result, or why it failed."""

    data: bytes = b""
    error: str = ""


class _WorkerSpec(msgspec.Struct, frozen=True):
    """`module` calls `serve_jobs`. A worker gets `context` once, before its first job."""

    module: str
    context: bytes
    context_digest: bytes


class JobPool(Protocol):
    """Workers are started on demand and reused, so that each imports its libraries only once."""

    def run_jobs[KeyT](self, jobs: Mapping[KeyT, bytes]) -> Generator[tuple[KeyT, Reply]]:
        """Yield each job's key and reply, in the order of completion."""

    def close(self) -> None:
        """Cancel the remaining jobs."""


def open_job_pool(
    module: str, worker_count: int | None, cluster_address: str | None, context: bytes = b""
) -> JobPool:
    """Return a pool on the cluster, or else on `worker_count` processes, by default one for each core."""
    if worker_count is not None and worker_count < 1:
        raise BadInput(f"workers must be at least 1, got {worker_count}")
    if worker_count is not None and cluster_address:
        raise BadInput(f"workers={worker_count} applies only to this machine, but cluster={cluster_address}")
    spec = _WorkerSpec(module, context, hashlib.sha256(context).digest())
    return _DaskPool(spec, cluster_address) if cluster_address else _LocalPool(spec, worker_count)


def serve_jobs(parent: MessageChannel, create_executor: Callable[[bytes], ExecuteFn]) -> None:
    """Be a worker: answer each job with `create_executor(context)(job)`, until the parent exits."""
    execute: ExecuteFn | None = None
    with suppress(EOFError, OSError):
        context = parent.receive(bytes)
        while True:
            job = parent.receive(bytes)
            try:
                execute = execute or create_executor(context)
                reply = Reply(execute(job))
            except Exception as error:  # a user's task may raise anything
                reply = Reply(
                    error=sanitize_text(str(error) if isinstance(error, OntickError) else repr(error))
                )
            parent.send(reply)


def _run_job(
    job: bytes, spec: _WorkerSpec, on_new_worker: Callable[[ChildProcess], None] | None = None
) -> Reply:
    """Run a job in this thread's worker process."""
    worker: ChildProcess | None = getattr(_thread_state, "worker", None)
    identity = spec.module, spec.context_digest
    messages = [job]
    if worker is None or worker.process.poll() is not None or _thread_state.identity != identity:
        if worker:
            worker.close()
        worker = _thread_state.worker = ChildProcess(spec.module, single_core=True)
        _thread_state.identity = identity
        messages.insert(0, spec.context)
        if on_new_worker:
            on_new_worker(worker)
    try:
        for message in messages:
            worker.send(message)
        return worker.receive(Reply)
    except EOFError, OSError:
        return Reply(error=f"its process died with status {worker.process.wait()}")


class _LocalPool:
    def __init__(self, spec: _WorkerSpec, worker_count: int | None) -> None:
        self._spec = spec
        self._threads = ThreadPoolExecutor(worker_count or os.process_cpu_count())
        self._workers: list[ChildProcess] = []

    def run_jobs[KeyT](self, jobs: Mapping[KeyT, bytes]) -> Generator[tuple[KeyT, Reply]]:
        keys = {
            self._threads.submit(_run_job, job, self._spec, self._workers.append): key
            for key, job in jobs.items()
        }
        for future in as_completed(keys):
            yield keys.pop(future), future.result()

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
        for worker in self._workers:
            worker.request_exit()
        for worker in self._workers:
            worker.process.wait()


class _DaskPool:
    """It connects at once, so a wrong `address` fails before anything is written."""

    def __init__(self, spec: _WorkerSpec, address: str) -> None:
        with require_extra("cluster"):
            import distributed
        self._dask: Any = distributed
        try:
            self._client = self._dask.Client(address, timeout=_DASK_CONNECT_TIMEOUT_S, set_as_default=False)
        except (OSError, ValueError) as error:
            raise OntickError(f"cannot reach a Dask scheduler at {address}: {error}") from None
        # As a task's result, the context travels to each machine once, and not with every job.
        self._spec = self._client.submit(_WorkerSpec, *msgspec.structs.astuple(spec), pure=False)

    def run_jobs[KeyT](self, jobs: Mapping[KeyT, bytes]) -> Generator[tuple[KeyT, Reply]]:
        # Only `keys` refers to the futures, so the cluster frees each result once it is consumed.
        keys = {self._client.submit(_run_job, job, self._spec, pure=False): key for key, job in jobs.items()}
        for future in self._dask.as_completed(list(keys), loop=self._client.loop):
            try:
                reply = future.result()
            except Exception as error:  # whatever the cluster raised for this one job
                reply = Reply(error=f"{type(error).__name__}: {error}")
            yield keys.pop(future), reply

    def close(self) -> None:
        self._client.close()
