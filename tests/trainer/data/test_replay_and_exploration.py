from contextlib import closing

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ontick.trainer.data.collector import SimulationCollector
from ontick.trainer.data.experience import ExplorationLevel
from ontick.trainer.data.exploration import Explorer
from ontick.trainer.data.replay_buffer import ReplayBuffer, SumTree
from ontick.trainer.data.transitions import NStepAccumulator, TransitionLayout
from ontick.trainer.learning.onnx_learner import OnnxLearner
from tests.support.training import create_plan


@given(
    step_count=st.integers(1, 5),
    episodes=st.lists(
        st.tuples(st.lists(st.integers(-9, 9), min_size=1, max_size=8), st.booleans()), min_size=1
    ),
)
def test_returns_bootstrap_through_a_time_limit_but_not_through_termination(step_count, episodes):
    accumulator = NStepAccumulator(TransitionLayout(1, 1), 1, step_count, discount=0.5)
    actual = []
    expected = []
    for episode_index, (rewards, terminates) in enumerate(episodes):
        for step, reward in enumerate(rewards):
            state = 100 * episode_index + step
            inputs = np.array([[state]])
            done = np.array([step == len(rewards) - 1])
            rows = accumulator.add(inputs, -inputs, np.array([reward]), inputs + 1, done, done & terminates)
            actual += rows.tolist()

            window = rewards[step : step + step_count]
            reward_sum = sum(value * 0.5**index for index, value in enumerate(window))
            discount = 0 if terminates and step + step_count >= len(rewards) else 0.5 ** len(window)
            expected.append([state, -state, reward_sum, discount, state + len(window)])
    assert sorted(actual) == expected


def test_end_penalty_reaches_the_learner_at_a_termination_and_does_not_change_the_scores():
    plan = create_plan("cartpole", end_penalty=30, reward_scale=0.5, horizon_s=0)
    with closing(SimulationCollector(plan, OnnxLearner(plan), np.random.default_rng(0))) as collector:
        steps = [collector.collect_step(ExplorationLevel(epsilon=1)) for _ in range(30)]
    transitions = plan.layout.split_columns(np.vstack([step.transitions for step in steps]))
    assert set(transitions.rewards[transitions.discounts > 0]) == {0.5}
    assert set(transitions.rewards[transitions.discounts == 0]) == {-14.5}
    returns, lengths_s = np.transpose([episode for step in steps for episode in step.episodes])
    np.testing.assert_allclose(returns, 50 * lengths_s)


def test_replay_buffer_keeps_the_newest_transitions():
    replay_buffer = ReplayBuffer(5, 1, 0, np.random.default_rng(0))
    for start in (0, 3, 6):
        replay_buffer.add(np.arange(start, start + 3)[:, None])
    batch = np.zeros((200, 1), np.float32)
    replay_buffer.sample(batch, np.ones(200), 0)
    assert set(batch[:, 0]) == {4, 5, 6, 7, 8}


@given(pinned_count=st.integers(0, 4), sizes=st.lists(st.integers(1, 5), max_size=8))
def test_replay_buffer_never_overwrites_pinned_transitions(pinned_count, sizes):
    replay_buffer = ReplayBuffer(5, 1, 0, np.random.default_rng(0), pinned_count)
    values = np.arange(pinned_count + sum(sizes))
    for chunk in np.split(values, np.cumsum([pinned_count, *sizes])):
        replay_buffer.add(chunk[:, None])
    assert replay_buffer.get_contents()[:pinned_count, 0].tolist() == values[:pinned_count].tolist()
    oldest_first = np.roll(replay_buffer.get_unpinned_contents()[:, 0], -replay_buffer.get_oldest_index())
    assert oldest_first.tolist() == values[pinned_count:][-5:].tolist()


def test_sum_tree_samples_in_proportion():
    tree = SumTree(5000)
    tree.set_values(np.array([0, 31, 1024, 4999]), np.array([1.0, 9, 3, 4]))
    tree.set_values(np.array([31]), 2.0)
    indices, counts = np.unique(tree.sample(np.random.default_rng(0), 20_000), return_counts=True)
    assert indices.tolist() == [0, 31, 1024, 4999]
    np.testing.assert_allclose(counts / 20_000, [0.1, 0.2, 0.3, 0.4], atol=0.01)


def test_prioritized_replay_favors_large_errors_and_corrects_for_it():
    replay_buffer = ReplayBuffer(2, 1, 1.0, np.random.default_rng(0))
    replay_buffer.add(np.array([[1.0], [9.0]]))
    batch = np.zeros((5000, 1), np.float32)
    importance_weights = np.ones(5000)
    replay_buffer.sample(batch, importance_weights, 1)
    replay_buffer.update_priorities(batch[:, 0])
    replay_buffer.sample(batch, importance_weights, 1)
    assert (batch == 9).mean() == pytest.approx(0.9, abs=0.02)
    assert np.average(batch[:, 0], weights=importance_weights) == pytest.approx(5, abs=0.3)


@pytest.mark.parametrize(("by_joint", "all_random_fraction"), [(False, 0.5), (True, 0.5**3)])
def test_joints_explore_together_or_independently(by_joint, all_random_fraction):
    plan = create_plan("hopper", envs=1000, by_joint=by_joint, hold_s=0)
    explorer = Explorer(plan, None, 1, np.random.default_rng(0))
    explorer.begin_step(0.5)
    is_random = explorer.perturb_actions(np.zeros((1000, 1, 3))) != 0
    assert is_random.mean() == pytest.approx(0.5, abs=0.04)
    assert is_random.all(axis=1).mean() == pytest.approx(all_random_fraction, abs=0.04)


def sample_exploration(epsilon, greedy_action_count=1, **settings):
    """Return [step, environment] actions of an explorer whose greedy actions are 0, 0.1, ..."""
    plan = create_plan("pendulum", envs=50, **settings)
    explorer = Explorer(plan, None, greedy_action_count, np.random.default_rng(0))
    greedy_actions = np.tile(np.arange(greedy_action_count)[:, None] / 10, (50, 1, 1))
    actions = []
    for _ in range(1000):
        explorer.begin_step(epsilon)
        actions.append(explorer.perturb_actions(greedy_actions)[:, 0])
    return np.array(actions[50:])


def test_random_actions_have_their_fraction_and_their_duration():
    actions = sample_exploration(0.3, hold_s=0.5)
    is_random = actions != 0
    has_changed = actions[1:] != actions[:-1]
    assert is_random.mean() == pytest.approx(0.3, abs=0.02)
    assert has_changed[is_random[:-1]].mean() == pytest.approx(0.05 / 0.5, abs=0.01)


def test_ornstein_uhlenbeck_noise_has_its_standard_deviation_and_correlation_time():
    actions = sample_exploration(0, ou_std=0.2, ou_time_s=0.25)
    assert actions.std() == pytest.approx(0.2, rel=0.05)
    assert (actions[5:] * actions[:-5]).mean() / actions.var() == pytest.approx(np.exp(-1), abs=0.03)


def test_tied_modes_are_each_explored_for_a_whole_episode():
    actions = sample_exploration(0, greedy_action_count=4)
    assert (actions == actions[0]).all()
    assert len(set(actions[0])) == 4
