"""Starts a run from the policy that `init` names, and compares the result with that policy."""

import shutil
from contextlib import closing
from pathlib import Path

import numpy as np

from ...analysis.evaluator import Evaluator, Scenario
from ...core.errors import error_context
from ...core.files import write_atomically
from ...core.logger import logger
from ...core.pipeline.seeding import SeedNamespace, derive_episode_seed
from ...core.policy.onnx_policy import Actor, Policy
from ...sim_bridge.environment.rollout import match_task
from ..agent import Agent
from ..onnx_export.export import create_export_plan, export_checkpoint
from ..plan import TrainingPlan
from ..storage.run_directory import RunDirectory
from .imitation import imitate_policy
from .source import find_run_path
from .weights import load_initial_arrays

_MIN_COMPARISON_EPISODES = 64


def write_initial_policy(plan: TrainingPlan, init: str, path: Path) -> None:
    """Write the policy that `init` names to `path`. Raise BadInput unless it can run the plan's task."""
    run_path = find_run_path(init)
    source_path = RunDirectory(run_path).policy_path if run_path else Path(init)
    if run_path and not source_path.exists():  # the run was interrupted
        run = RunDirectory(run_path)
        checkpoint = run.load_checkpoint("best")
        export_checkpoint(create_export_plan(run.load_config(), checkpoint), checkpoint, path)
        source_path = path
    contract = Policy.load(source_path).contract
    with error_context(f"init: {init}"):
        match_task(plan.task, contract, plan.rate_hz, plan.config)
    if source_path != path:
        shutil.copyfile(source_path, path)


def initialize_agent(
    plan: TrainingPlan, agent: Agent, init: str, policy_path: Path, rng: np.random.Generator
) -> None:
    """Give `agent` the weights of the run `init` or, if they do not fit, imitate the file `policy_path`."""
    run_path = find_run_path(init)
    arrays = load_initial_arrays(plan, agent.learner.network, RunDirectory(run_path)) if run_path else None
    if arrays is None:
        logger.info("%s has no weights that fit this network, which imitates it in simulation instead", init)
        arrays = imitate_policy(plan, agent.learner, Policy.load(policy_path), rng)
    agent.restore_checkpoint_arrays(arrays)


def score_on_new_episodes(plan: TrainingPlan, policy_path: Path) -> float:
    """Return a policy file's mean return on episodes that did not select the run's best checkpoint."""
    config = plan.config
    episode_count = max(config.eval_episodes, _MIN_COMPARISON_EPISODES)
    indices = range(config.eval_episodes, config.eval_episodes + episode_count)
    seeds = [derive_episode_seed(config.seed, SeedNamespace.VALIDATION, index) for index in indices]
    policy = Policy.load(policy_path)
    scenario = Scenario(plan.task, plan.rate_hz, config, config.limits)
    with closing(Evaluator(scenario, policy.contract, episode_count)) as evaluator:
        returns, _ = evaluator.run_episodes(Actor(policy, evaluator.batch_size), seeds)
    return float(returns.mean())


def copy_policy(source_path: Path, path: Path) -> None:
    """Replace `path` with a copy of `source_path`, atomically."""
    with write_atomically(path) as temporary_path:
        shutil.copyfile(source_path, temporary_path)
