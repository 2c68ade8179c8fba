"""How often an interval holds a threshold that is known, and how often the gate passes beyond it."""

import pytest

import ontick
from tests.analysis import plants
from tests.support.policies import write_linear_policy

SETTINGS = {"task": "tests.analysis.plants:SOFT_DEADLINE", "axes": "delay_s", "search_delay_s": 0.09}


@pytest.fixture
def policy(tmp_path):
    task = plants.SOFT_DEADLINE
    return write_linear_policy(tmp_path / "policy.onnx", [[1]], task.observations, task.actions)


def test_interval_holds_the_threshold_for_at_least_90_of_100_seeds(policy):
    intervals = [
        ontick.margin(policy, seed=seed, **SETTINGS).sweeps["delay_s"].interval for seed in range(100)
    ]
    assert sum(low <= plants.SOFT_THRESHOLD_S <= high for low, high in intervals) >= 90
    assert sum(high - low for low, high in intervals) / 100 < 0.5 * plants.SOFT_THRESHOLD_S


def test_gate_never_passes_a_delay_at_which_a_quarter_of_the_episodes_fail(policy):
    require = {"delay_s": plants.SOFT_THRESHOLD_S + 0.006}
    assert all(ontick.margin(policy, seed=seed, require=require, **SETTINGS).unmet for seed in range(100))
