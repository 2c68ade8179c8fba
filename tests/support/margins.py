"""A `ConditionEvaluator` that simulates in this process."""

from ontick.analysis.margins.condition_evaluator import ConditionEvaluator
from ontick.analysis.margins.conditions import ScenarioFactory
from ontick.analysis.margins.jobs import run_job
from ontick.core.policy.onnx_policy import Policy
from ontick.sim_bridge.environment.options import DEFAULT_OPTIONS
from ontick.sim_bridge.tasks import registry


def create_condition_evaluator(policy_path, task_name, episode_count, seed=0, options=DEFAULT_OPTIONS):
    policy = Policy.load(policy_path)
    scenarios = ScenarioFactory(
        policy.contract, registry.load_task(task_name, options), task_name, options, None
    )

    def run_jobs(jobs):
        return [(job, run_job(job, policy, scenarios, seed)) for job in jobs]

    return ConditionEvaluator(policy, scenarios, episode_count, seed, run_jobs)
