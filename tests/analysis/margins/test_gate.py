"""`margin --require`, on plants whose true failure rate and score fraction are known."""

import json

import pytest

import ontick
from tests.analysis import plants
from tests.support.harness import REPOSITORY_ROOT, run_cli
from tests.support.policies import write_linear_policy


@pytest.fixture
def policy(tmp_path):
    task = plants.ALWAYS_FAILS
    return write_linear_policy(tmp_path / "policy.onnx", [[1]], task.observations, task.actions)


def run_gate(policy, plant, **settings):
    task = f"tests.analysis.plants:{plant}"
    return ontick.margin(policy, task=task, axes="delay_s", require={"delay_s": 0.02}, **settings)


def test_policy_that_keeps_its_score_but_always_fails_does_not_pass(policy):
    arguments = ["--task", "tests.analysis.plants:ALWAYS_FAILS", "--no-maps", "--require", "delay_s=0.02"]
    process = run_cli("margin", policy, *arguments, cwd=REPOSITORY_ROOT)
    assert process.returncode == 1
    assert "delay_s=0.02: fail after 48 episodes; keeps 100.0%" in process.stdout
    assert "100% of episodes FAIL with no delay or noise" in process.stdout
    process = run_cli("margin", policy, *arguments, "--max-failure-rate", 1, "--json", cwd=REPOSITORY_ROOT)
    assert process.returncode == 0
    assert json.loads(process.stdout)["unmet"] == []


@pytest.mark.parametrize("plant", ["HALF_FAIL_WHEN_LATE", "FIFTH_UNREWARDED_WHEN_LATE"])
def test_two_episodes_never_pass_a_delay_that_the_policy_does_not_tolerate(policy, plant):
    for seed in range(10):
        assert run_gate(policy, plant, episodes=2, seed=seed).unmet == ["delay_s=0.02"]


def test_gate_adds_episodes_until_the_bounds_decide(policy):
    margins = run_gate(policy, "FEW_FAIL_WHEN_LATE", episodes=2)
    evidence = margins.requirements[0].evidence
    assert margins.unmet == []
    assert evidence.episodes >= 48
    assert evidence.failure_rate_bounds[0] <= 0.04 <= evidence.failure_rate_bounds[1] <= 0.1


def test_failure_rate_at_the_limit_is_not_shown_and_does_not_pass(policy):
    margins = run_gate(policy, "TENTH_FAIL_WHEN_LATE", episodes=4)
    evidence = margins.requirements[0].evidence
    assert (evidence.verdict, evidence.episodes) == ("not shown", 2000)
    assert margins.unmet == ["delay_s=0.02"]


def test_threshold_bounds_the_failure_rate(policy):
    margins = run_gate(policy, "HALF_FAIL_WHEN_LATE")
    assert margins.max_delay_s == pytest.approx(plants.DEADLINE_S, rel=0.05)


def test_requirement_does_not_pass_beyond_a_value_that_fails(tmp_path):
    task = plants.ECHO
    policy = write_linear_policy(tmp_path / "policy.onnx", [[1]], task.observations, task.actions, 100)
    # A delay of one period of the wave is as good as none, and every delay near half a period fails.
    margins = ontick.margin(
        policy, task="tests.analysis.plants:ECHO", episodes=4, axes="delay_s", require={"delay_s": 1}
    )
    (result,) = margins.requirements
    assert margins.unmet == ["delay_s=1"]
    assert margins.max_delay_s < result.tested_value < 1
