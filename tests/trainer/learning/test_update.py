import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from ontick.trainer.learning.onnx_learner import OnnxLearner
from ontick.trainer.learning.operators import OPERATORS
from ontick.trainer.learning.optimizers import orthogonalize_newton_schulz
from ontick.trainer.learning.registry import LEARNERS
from ontick.trainer.learning.torch_learner import TorchLearner
from ontick.trainer.learning.update import compute_update
from ontick.trainer.networks.normalizer import InputScaling
from ontick.trainer.networks.q_network import QNetwork
from tests.support.training import create_plan

SMALL_SETTINGS = {
    "hidden": [16, 16],
    "batch_size": 16,
    "tilings": 8,
    "optimiser": "adam",
    "weight_decay": 0,
    "branching": True,
}
LEARNER_SETTINGS = [{"learner": name} for name in LEARNERS if name != "random"]
OPTION_SETTINGS = [
    {"learner": "naf", "curvature": "full", "loss": "huber"},
    {"learner": "naf-rbf-mean", "curvature": "full"},
    {"learner": "naf-quadratic-max", "curvature": "identity", "squash": True},
    {"learner": "naf-peaks", "operator": "persistent", "norm": "layer"},
    {"learner": "dal", "norm": "batch", "stream": 8, "loss": "absolute"},
    {"learner": "dal", "optimiser": "muon", "weight_decay": 0.1, "stream": 8, "branching": False},
    {"learner": "naf", "features": "tiles", "tilings": 4},
]


def create_small_plan(task="hopper", **settings):
    return create_plan(task, **SMALL_SETTINGS | settings)


def copy_update_arguments(learner, device="cpu"):
    """Return the learner's state, batch and parameters as tensors."""
    groups = learner.get_state(), learner.batch, learner.params
    return [type(group)(*(torch.tensor(array).to(device) for array in group)) for group in groups]


@pytest.mark.parametrize(
    ("name", "expected"), [("bellman", [3, 3, 3]), ("advantage", [3, 2, 1]), ("persistent", [3, 2.5, 1])]
)
def test_operator_matches_a_worked_example(name, expected):
    current_advantage = torch.tensor([0.0, -2, -4])
    next_advantage = torch.tensor([-6.0, -1, -8])
    targets = OPERATORS[name](torch.full((3,), 3.0), lambda: current_advantage, lambda: next_advantage, 0.5)
    assert targets.tolist() == expected


@pytest.mark.parametrize("settings", LEARNER_SETTINGS + OPTION_SETTINGS, ids=str)
def test_onnx_learner_follows_eager_torch_step_after_step(settings):
    plan = create_small_plan(**settings)
    learner = OnnxLearner(plan)
    learner.params.learning_rate[0] = 1e-3
    learner.params.tau[0] = 5e-6  # an optimizing exporter would round this away
    rng = np.random.default_rng(0)
    rows = learner.batch.transitions
    transitions = plan.layout.split_columns(rows)
    for _ in range(40):
        rows[:] = rng.uniform(-1, 1, rows.shape)
        transitions.inputs[:, 0] = 0  # a constant channel, whose weights get no gradient
        transitions.next_inputs[:, 0] = 0
        transitions.actions[:] = transitions.actions.round()
        learner.batch.importance_weights[:] = rng.uniform(0.5, 1, len(rows))
        expected, td_errors = compute_update(plan, learner.network, *copy_update_arguments(learner))
        learner.update()
        actual = learner.get_state()
        np.testing.assert_allclose(learner.td_errors, td_errors, atol=1e-4)
        np.testing.assert_allclose(actual.first_moment, expected.first_moment, atol=1e-5, rtol=1e-3)
        # Adam turns a gradient that is only rounding error into a full step, so those weights are left out.
        has_no_gradient = (expected.second_moment < 1e-28) & torch.tensor(actual.second_moment < 1e-28)
        is_compared = (expected.second_moment > 1e-12) | has_no_gradient
        np.testing.assert_allclose(actual.weights[is_compared], expected.weights[is_compared], atol=2e-5)
        np.testing.assert_allclose(actual.target, expected.target, atol=1e-7)
    assert (actual.target != learner.network.initial_weights.numpy()).any()
    inputs = transitions.inputs[:5]
    expected_actions = learner.network.compute_greedy_actions(
        torch.tensor(actual.weights), InputScaling(0, 1), torch.tensor(inputs)
    )
    np.testing.assert_allclose(learner.compute_greedy_actions(inputs), expected_actions, atol=1e-5)


def test_many_updates_match_torchs_own_adam_on_an_independent_loss():
    def compute_q_values(weights, inputs):
        return inputs @ weights[:8].view(4, 2) + weights[8:]

    plan = create_small_plan("cartpole", learner="al", eta=0.5, hidden=[])
    learner = OnnxLearner(plan)
    learner.params.learning_rate[0] = 1e-2
    learner.params.tau[0] = 0.1
    rng = np.random.default_rng(1)
    weights = learner.network.initial_weights.clone().requires_grad_()
    target_weights = learner.network.initial_weights.clone()
    optimizer = torch.optim.Adam([weights], lr=1e-2)
    rows = learner.batch.transitions
    for _ in range(300):
        rows[:] = rng.uniform(0, 1, (16, 11))
        rows[:, 4] = rng.choice([-1, 1], 16)
        inputs, actions, rewards, discounts, next_inputs = torch.tensor(rows).split([4, 1, 1, 1, 4], dim=1)
        choices = (actions > 0).long()
        target_q_values = compute_q_values(target_weights, inputs)
        advantages = target_q_values.gather(1, choices) - target_q_values.amax(1, keepdim=True)
        next_values = compute_q_values(target_weights, next_inputs).amax(1, keepdim=True)
        td_targets = rewards + discounts * next_values + 0.5 * advantages
        td_errors = compute_q_values(weights, inputs).gather(1, choices) - td_targets
        optimizer.zero_grad()
        (0.5 * td_errors**2).mean().backward()
        optimizer.step()
        target_weights = target_weights.lerp(weights.detach(), 0.1)
        learner.update()
    np.testing.assert_allclose(learner.get_state().weights, weights.detach(), atol=1e-4)


@given(
    row_count=st.integers(1, 12),
    column_count=st.integers(1, 12),
    scale=st.floats(1e-6, 1e3),
    seed=st.integers(0, 99),
)
def test_muon_keeps_singular_vectors_and_equalizes_singular_values(row_count, column_count, scale, seed):
    matrix = scale * torch.randn(row_count, column_count, generator=torch.Generator().manual_seed(seed))
    left_vectors, singular_values, right_vectors = torch.linalg.svd(matrix, full_matrices=False)
    projected = left_vectors.T @ orthogonalize_newton_schulz(matrix) @ right_vectors.T
    np.testing.assert_allclose(projected, projected.diag().diag(), atol=1e-2)
    assert projected.diag()[singular_values > 0.02 * singular_values.norm()].min() > 0.65
    assert projected.max() < 1.25


def test_weight_decay_shrinks_every_weight_in_proportion_to_the_learning_rate():
    weights = {}
    for weight_decay in (0, 0.5):
        learner = OnnxLearner(create_small_plan(optimiser="muon", weight_decay=weight_decay))
        learner.params.learning_rate[0] = 0.1
        learner.update()
        weights[weight_decay] = learner.get_state().weights
    np.testing.assert_allclose(weights[0.5], 0.95 * weights[0], rtol=1e-5)


def test_batch_normalization_learns_the_statistics_of_its_inputs():
    learner = OnnxLearner(create_small_plan("cartpole", norm="batch", hidden=[4]))
    learner.batch.transitions[:] = np.random.default_rng(0).normal(2, 1, (16, 11))
    for _ in range(1500):
        learner.update()
    weights = learner.network.unflatten_weights(torch.tensor(learner.get_state().weights))
    inputs = torch.tensor(learner.batch.transitions[:, :4])
    activations = inputs @ weights["hidden0.weight"] + weights["hidden0.bias"]
    np.testing.assert_allclose(weights["hidden0.mean"], activations.mean(0), atol=1e-3)
    np.testing.assert_allclose(weights["hidden0.variance"], activations.var(0, correction=0), atol=1e-3)


@pytest.mark.parametrize("settings", LEARNER_SETTINGS, ids=str)
def test_torch_learner_takes_the_same_step_and_keeps_every_tensor_on_its_device(settings):
    plan = create_small_plan(**settings)
    onnx_learner = OnnxLearner(plan)
    torch_learner = TorchLearner(plan, "cpu")
    rows = np.random.default_rng(0).uniform(-1, 1, onnx_learner.batch.transitions.shape)
    for learner in (onnx_learner, torch_learner):
        learner.batch.transitions[:] = rows
        learner.params.learning_rate[0] = 1e-3
        learner.update()
    np.testing.assert_allclose(torch_learner.td_errors, onnx_learner.td_errors, atol=1e-4)
    torch_learner.set_state(onnx_learner.get_state())
    inputs = plan.layout.split_columns(rows).inputs
    np.testing.assert_allclose(
        torch_learner.compute_greedy_actions(inputs), onnx_learner.compute_greedy_actions(inputs), atol=1e-5
    )
    # Like a GPU, the meta device rejects operations that mix its tensors with the CPU's.
    network = QNetwork(plan, "meta")
    arguments = copy_update_arguments(onnx_learner, "meta")
    with torch.device("meta"):
        next_state, _ = compute_update(plan, network, *arguments)
    assert next_state.weights.is_meta
