import itertools

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from ontick.core.policy.onnx_policy import ACTION_TOLERANCE
from ontick.trainer.config import TrainConfig
from ontick.trainer.learning.registry import LEARNERS
from ontick.trainer.networks.q_network import create_head

HEAD_NAMES = sorted({spec.head for spec in LEARNERS.values()})
HEAD_SETTINGS = [{}, {"curvature": "full"}, {"curvature": "identity"}, {"squash": True, "branching": False}]


def create_test_head(name, action_dim, **settings):
    return create_head(name, action_dim, TrainConfig(task="any", **settings))


def create_outputs(*rows):
    return [torch.tensor([row]) for row in rows]


@pytest.mark.parametrize("settings", HEAD_SETTINGS, ids=str)
@pytest.mark.parametrize("action_dim", [1, 2])
@pytest.mark.parametrize("name", HEAD_NAMES)
def test_greedy_action_and_value_agree_with_a_brute_force_maximum(name, action_dim, settings):
    head = create_test_head(name, action_dim, **settings)
    axis_values = torch.linspace(-1, 1, head.level_count or {1: 2001, 2: 151}[action_dim])
    grid = torch.cartesian_prod(*[axis_values] * action_dim).reshape(-1, action_dim)
    # A fixed number of mean-shift steps only approaches the maximum.
    tolerance = 5e-3 if name == "naf_rbf.RbfMeanHead" else 1e-4
    generator = torch.Generator().manual_seed(0)
    for _ in range(25):
        outputs = [torch.randn(1, size, generator=generator) for size in head.output_sizes]
        advantages = head.compute_advantage([output.expand(len(grid), -1) for output in outputs], grid)
        assert -0.03 <= advantages.max() <= tolerance
        assert advantages.min() < 0
        for greedy_action in head.compute_greedy_actions(outputs).unbind(1):
            assert greedy_action.abs().max() <= 1
            assert head.compute_advantage(outputs, greedy_action).item() == pytest.approx(0, abs=1e-4)


@pytest.mark.parametrize("name", HEAD_NAMES)
def test_greedy_action_does_not_depend_on_rounding(name):
    """If it did, a policy file would fail its own check, here or on another processor."""
    head = create_test_head(name, 1)
    generator = torch.Generator().manual_seed(0)
    outputs = [torch.randn(20_000, size, generator=generator) for size in head.output_sizes]
    perturbed = [output * (1 + 2e-7 * torch.randn(output.shape, generator=generator)) for output in outputs]
    errors = (head.compute_greedy_actions(outputs) - head.compute_greedy_actions(perturbed)).abs()
    assert (errors > 2 * ACTION_TOLERANCE).float().mean() < 1e-3


def test_naf_with_a_full_cholesky_factor_matches_a_worked_example():
    # L = [[d, 0], [3, d]] with d = 1 / sqrt(2). a - mu = (1, -1), so L^T (a - mu) = (d - 3, -d).
    head = create_test_head("naf.NafHead", 2, curvature="full")
    outputs = create_outputs([7.0], [0.0, 0.0], [0.0, 0.0], [9.0, 9.0, 3.0, 9.0])
    assert head.compute_value(outputs).item() == 7
    assert head.compute_advantage(outputs, torch.tensor([[1.0, -1.0]])).item() == pytest.approx(-2.87868)


def test_without_branching_the_best_level_of_one_joint_may_depend_on_another():
    head = create_test_head("discrete.DiscreteQHead", 2, levels=2, branching=False)
    outputs = create_outputs([0.0, 5, 4, 1])
    corners = torch.tensor([[-1.0, -1], [1, -1], [-1, 1], [1, 1]])
    assert head.compute_advantage([outputs[0].expand(4, -1)], corners).tolist() == [-5, 0, -1, -4]
    assert head.compute_greedy_actions(outputs).tolist() == [[[1, -1]]]


def test_peaks_prefers_the_mode_that_is_highest_within_the_bounds():
    # The centers are -0.5 and 3. The second is higher by 1, but is 2 lower at the bound.
    head = create_test_head("naf_peaks.PeaksHead", 1, modes=2)
    outputs = create_outputs([0.0], [0.0, 1.0], [0.0, 2.5], [0.0, 0.0])
    assert head.compute_greedy_actions(outputs).item() == -0.5
    assert head.compute_advantage(outputs, torch.tensor([[1.0]])).item() == pytest.approx(-1)


def test_branching_dueling_head_matches_a_worked_example():
    head = create_test_head("discrete.DuelingHead", 2)
    outputs = create_outputs([10.0], [1.0, 2.0, 6.0, 4.0, 0.0, 2.0])
    value = head.compute_value(outputs).item()
    corners = itertools.product([-1.0, 1.0], repeat=2)
    q_values = [value + head.compute_advantage(outputs, torch.tensor([corner])).item() for corner in corners]
    assert q_values == [10, 9, 12.5, 11.5]
    assert value == 12.5
    assert head.compute_greedy_actions(outputs).tolist() == [[[1, -1]]]


@given(segments=st.integers(1, 8), seed=st.integers(0, 999))
def test_spline_maximum_is_exact_and_its_mean_advantage_is_the_value_stream(segments, seed):
    head = create_test_head("naf_spline.SplineHead", 1, segments=segments)
    generator = torch.Generator().manual_seed(seed)
    outputs = [torch.randn(1, size, generator=generator) for size in head.output_sizes]
    grid = torch.linspace(-1, 1, 4001)[:, None]
    advantages = head.compute_advantage([output.expand(len(grid), -1) for output in outputs], grid)
    assert advantages.max().item() == pytest.approx(0, abs=1e-4)
    mean_q_value = head.compute_value(outputs) + torch.trapezoid(advantages, grid[:, 0]) / 2
    assert mean_q_value.item() == pytest.approx(outputs[0].item(), abs=1e-4)


def test_new_spline_policy_rests_at_the_center_of_its_range():
    head = create_test_head("naf_spline.SplineHead", 3, segments=3)
    outputs = [torch.zeros(1, size) for size in head.output_sizes]
    assert head.compute_greedy_actions(outputs).abs().max() < 1e-6
    assert head.compute_advantage(outputs, torch.full((1, 3), 0.6)).item() == pytest.approx(-0.18)
