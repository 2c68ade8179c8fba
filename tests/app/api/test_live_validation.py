"""Live episodes against their replay in process."""

import msgspec
import pytest

from ontick.analysis.margins.conditions import Condition
from ontick.api.live_process import LiveJob, run_live_job
from ontick.api.live_validation import compare_with_replay, replay_live_episodes
from ontick.core.pipeline.action_history import HistorySpec
from ontick.sim_bridge.environment.options import TaskOptions
from tests.analysis import plants
from tests.support.harness import REPOSITORY_ROOT
from tests.support.margins import create_condition_evaluator
from tests.support.policies import write_linear_policy

pytestmark = pytest.mark.realtime
TASK_NAME = "tests.analysis.plants:TRACKING"


def test_replay_at_the_live_times_gives_the_live_returns_exactly(tmp_path, monkeypatch):
    monkeypatch.chdir(REPOSITORY_ROOT)
    task = plants.TRACKING
    gains = [[-10], [10], [-0.2]]  # on the state, the set-point and the action history
    policy = write_linear_policy(
        tmp_path / "policy.onnx",
        gains,
        task.observations,
        task.actions,
        commands=task.commands,
        history=HistorySpec(1, 0.04),
    )
    options = TaskOptions(dynamics_noise=0.01)
    condition = Condition(rate_hz=40, delay_s=0.035, noise_std=0.05)
    job = LiveJob(
        policy=str(policy), task=TASK_NAME, options=options, condition=condition, seed=3, episodes=2
    )
    result = run_live_job(job)
    evaluator = create_condition_evaluator(policy, TASK_NAME, 2, job.seed, options)
    assert replay_live_episodes(evaluator, condition, result).returns.tolist() == result.report.returns
    assert evaluator.get_episodes(condition, 2).returns.tolist() != result.report.returns
    assert compare_with_replay(evaluator, "delay_s", 0.035, condition, result).agrees

    other_report = msgspec.structs.replace(result.report, returns=result.report.returns[::-1])
    other_result = msgspec.structs.replace(result, report=other_report)
    assert not compare_with_replay(evaluator, "delay_s", 0.035, condition, other_result).agrees
