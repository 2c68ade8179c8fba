"""A study's worker process: it trains and scores one job after another."""

import os
import signal
import tempfile
import time
from contextlib import closing

import msgspec
import torch

from ...analysis.evaluator import Evaluator, Scenario, derive_scoring_seeds
from ...analysis.job_pool import ExecuteFn, serve_jobs
from ...analysis.learning_curves import compute_curve_metrics
from ...analysis.run_logs import read_columns
from ...analysis.studies.results import Outcome
from ...core.arrays import Array
from ...core.child_process import connect_to_parent
from ...core.errors import OntickError
from ...core.policy.onnx_policy import Actor, Policy
from ..networks.heads.discrete import DiscreteQHead
from ..networks.normalizer import Normalizer
from ..networks.q_network import QNetwork, convert_scaling_to_tensors
from ..plan import TrainingPlan
from ..storage.checkpoint import Checkpoint
from ..storage.run_directory import RunDirectory
from ..train import train_policy
from .jobs import Job, JobResult, compute_source_digest


def execute_job(job: Job) -> JobResult:
    """Train in a temporary directory, and score the policy under the conditions of its training."""
    start_s = time.perf_counter()
    plan = TrainingPlan.from_config(job.config)
    if compute_source_digest(plan.task) != job.source_digest:
        raise OntickError("this worker has another version of ontick, or of the task's files")
    with tempfile.TemporaryDirectory() as directory:
        run_directory = RunDirectory(directory)
        train_policy(plan, run_directory, resume=False, on_progress=lambda *_: None)
        policy_file = run_directory.policy_path.read_bytes()
        best_checkpoint = run_directory.load_checkpoint("best")
        progress = run_directory.load_checkpoint("last").progress
        (training_returns,) = read_columns(run_directory.path / "episodes.csv", "return")
        times_s, mean_returns = read_columns(run_directory.path / "metrics.csv", "simulated_s", "mean_return")
    seeds = derive_scoring_seeds(0, job.episodes)  # the same episodes for every run
    action_gap = None
    scenario = Scenario(plan.task, plan.rate_hz, job.config, job.config.limits)
    with closing(Evaluator(scenario, plan.interface, job.episodes)) as evaluator:
        actor = Actor(Policy(policy_file), evaluator.batch_size)
        final_score = float(evaluator.run_episodes(actor, seeds)[0].mean())
        if plan.learner_spec.is_discrete and plan.is_trainable:
            action_gap = _compute_action_gap(plan, best_checkpoint, evaluator.collect_inputs(actor, seeds))
    outcome = Outcome(
        metrics=compute_curve_metrics(training_returns),
        final_score=final_score,
        action_gap=action_gap,
        update_s=progress.updating_s / progress.updates if progress.updates else None,
        curve=list(zip(times_s, mean_returns, strict=True)),
        wall_s=round(time.perf_counter() - start_s, 3),
    )
    return JobResult(outcome, policy_file)


def _compute_action_gap(plan: TrainingPlan, checkpoint: Checkpoint, inputs: Array) -> float:
    """Return the mean over `inputs` of the best Q minus the second best, without `reward_scale`."""
    network = QNetwork(plan)
    assert isinstance(network.head, DiscreteQHead)
    scaling = convert_scaling_to_tensors(Normalizer(checkpoint.arrays["normaliser"]).compute_scaling())
    weights = network.unflatten_weights(torch.tensor(checkpoint.arrays[plan.deployed_weights_name]))
    outputs = network.compute_outputs(weights, scaling, torch.tensor(inputs))
    return network.head.compute_action_gap(outputs).mean().item() / plan.config.reward_scale


def _terminate_worker() -> None:
    while True:  # a run in progress handles the first signal, and removes its directory
        os.kill(os.getpid(), signal.SIGTERM)
        time.sleep(0.2)


def _create_executor(_: bytes) -> ExecuteFn:
    return lambda job: msgspec.msgpack.encode(execute_job(msgspec.json.decode(job, type=Job)))


def main() -> None:
    """Answer each encoded `Job` with an encoded `JobResult`, until the parent exits."""
    torch.set_num_threads(1)
    serve_jobs(connect_to_parent(_terminate_worker), _create_executor)


if __name__ == "__main__":
    main()
