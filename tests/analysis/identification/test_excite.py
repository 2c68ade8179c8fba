"""The policy that `excite` writes."""

import numpy as np
import pytest

import ontick
from ontick import BadInput
from ontick.analysis.identification.excitation import PERIOD_S, SAMPLE_RATE_HZ
from ontick.core.policy.onnx_policy import Policy
from tests.support.harness import REPOSITORY_ROOT
from tests.support.robot_models import format_lever, write_task

SERVO = {"drive": "position", "stiffness": 200, "damping": 20, "max_torque": 100, "targets": [-2, 2]}


def compute_period_actions(path):
    """Return the actions over one period, for observations of zero."""
    policy = Policy.load(path)
    inputs = np.zeros((round(PERIOD_S * SAMPLE_RATE_HZ), policy.contract.width), np.float32)
    inputs[:, -1] = np.linspace(0, 1, len(inputs), endpoint=False)
    return policy(inputs)[0][:, 0]


def test_position_targets_start_at_the_center_and_stay_within_the_start_range(tmp_path):
    task = write_task(
        tmp_path, format_lever(), joints={"hinge": SERVO}, start={"hinge": [0.2, 1]}, base_rate_hz=20
    )
    result = ontick.excite(task=task, out=tmp_path / "excite.onnx", amplitude=1)
    targets = compute_period_actions(result.policy)
    assert targets[0] == pytest.approx(0.6)
    assert (targets.min(), targets.max()) == pytest.approx((0.2, 1), abs=1e-3)
    with pytest.raises(BadInput, match="already exists"):
        ontick.excite(task=task, out=result.policy)


def test_amplitude_is_reduced_until_the_simulation_stays_within_the_tasks_ranges(tmp_path):
    entries = {"joints": {"hinge": SERVO}, "stay_within": {"hinge_velocity": [-1, 1]}, "base_rate_hz": 20}
    result = ontick.excite(
        task=write_task(tmp_path, format_lever(), **entries), out=tmp_path / "excite.onnx", amplitude=0.3
    )
    assert result.amplitude < 0.25
    assert np.abs(compute_period_actions(result.policy)).max() == pytest.approx(
        0.6 * result.amplitude, rel=0.01
    )


def test_robot_that_falls_without_feedback_needs_a_policy(tmp_path):
    with pytest.raises(BadInput, match=r"pitch leaves .* needs --policy"):
        ontick.excite(task=REPOSITORY_ROOT / "examples/balancer/task.yaml", out=tmp_path / "excite.onnx")
    assert not list(tmp_path.iterdir())
