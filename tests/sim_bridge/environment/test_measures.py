import numpy as np
import pytest
from hypothesis import given, strategies

from ontick import Channel
from ontick.sim_bridge.environment.measures import ActionStatistics

CHANNELS = (Channel("force", "N", -100, 100),)
episodes_strategy = strategies.lists(
    strategies.lists(strategies.integers(-50, 50), min_size=1, max_size=12), min_size=1, max_size=4
)


@given(episodes_strategy)
def test_batch_of_episodes_gives_the_sums_of_each_alone(episodes):
    episodes = [2.0 * np.array(episode) for episode in episodes]  # every change exceeds the jitter threshold
    statistics = ActionStatistics(CHANNELS, len(episodes))
    for tick in range(12):
        actions = [[episode[tick] if tick < len(episode) else 77] for episode in episodes]
        statistics.add(np.array(actions), np.array([tick < len(episode) for episode in episodes]))
    changes = [np.diff(episode)[np.diff(episode) != 0] for episode in episodes]
    measures = statistics.compute_measures(duration_s=1)["force"]
    assert measures.change_per_s == sum(np.abs(values).sum() for values in changes)
    assert measures.reversals_per_s == sum(np.count_nonzero(np.diff(np.sign(values))) for values in changes)
    assert measures.fraction_at_bound == pytest.approx(np.mean(np.abs(np.concatenate(episodes)) == 100))


def test_jitter_and_the_jump_to_a_new_episode_are_no_reversals():
    statistics = ActionStatistics(CHANNELS, 1)
    for episode in ([0, 5, 4.5, 5, 4.6, 9], [-50, -40]):
        statistics.reset(0)
        for action in episode:
            statistics.add(np.array([[action]], float), np.ones(1, bool))
    measures = statistics.compute_measures(duration_s=1)["force"]
    assert (measures.reversals_per_s, measures.change_per_s) == (0, pytest.approx(20.8))
