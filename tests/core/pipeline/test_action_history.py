import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from ontick.core.arrays import ALL_ROWS
from ontick.core.pipeline.action_history import ActionHistory, HistorySpec
from ontick.core.pipeline.feedback import ActionFeedback


@given(
    steps=st.lists(st.tuples(st.integers(1, 12), st.floats(-1, 1)), min_size=1, max_size=30),
    window_quarter_ticks=st.integers(1, 14),
    window_count=st.integers(1, 3),
)
def test_history_is_the_time_weighted_mean_even_over_missed_ticks(steps, window_quarter_ticks, window_count):
    history_spec = HistorySpec(window_count, window_quarter_ticks / 400)
    history = ActionHistory(1, 1, 100, history_spec.span_s)
    signal = [0.0] * 50  # in quarter ticks
    tick = 0
    for gap, action in steps:
        history.add(ALL_ROWS, np.array([tick]), np.array([[action]]))
        signal += [action] * 4 * gap
        tick += gap
        expected = np.reshape(
            signal[::-1][: window_count * window_quarter_ticks], (window_count, window_quarter_ticks)
        ).mean(axis=1)
        np.testing.assert_allclose(
            history.compute_window_means(ALL_ROWS, np.array([tick]), history_spec)[0], expected, atol=1e-9
        )


@given(
    steps=st.lists(
        st.tuples(st.integers(1, 5), st.integers(-3, 3), st.integers(-3, 3)), min_size=1, max_size=30
    ),
    report_lag=st.integers(0, 8),
    window_ticks=st.integers(1, 6),
)
def test_history_has_each_applied_action_once_it_is_reported(steps, report_lag, window_ticks):
    history_spec = HistorySpec(2, window_ticks / 100)
    history = ActionHistory(1, 1, 100, history_spec.span_s)
    feedback = ActionFeedback(history, 0)
    gaps, sent, applied = (np.array(column) for column in zip(*steps, strict=True))
    ticks = np.cumsum([0, *gaps])
    for index in range(len(steps)):
        history.add(ALL_ROWS, ticks[index, None], sent[index, None, None])
        feedback.add_sent_action(index, int(ticks[index]), np.float32(sent[index]).tobytes())
        reported_count = max(index - report_lag + 1, 0)
        if reported_count:
            feedback.confirm_action(reported_count - 1, np.float32(applied[reported_count - 1]).tobytes())
        actions = np.repeat([*applied[:reported_count], *sent[reported_count : index + 1]], gaps[: index + 1])
        newest_first = np.concatenate([actions[::-1], np.zeros(12)])[: 2 * window_ticks]
        means = history.compute_window_means(ALL_ROWS, ticks[index + 1, None], history_spec)[0]
        np.testing.assert_allclose(means, newest_first.reshape(2, -1).mean(axis=1), atol=1e-9)


@given(
    steps=st.lists(
        st.tuples(st.integers(1, 3), st.integers(-3, 3), st.integers(-3, 3)), min_size=1, max_size=40
    ),
    first_read_index=st.integers(0, 40),
)
def test_lazy_history_equals_an_eager_one_from_its_first_read_on(steps, first_read_index):
    history_spec = HistorySpec(2, 0.035)
    histories = [ActionHistory(2, 1, 100, 0.1, is_lazy=is_lazy) for is_lazy in (False, True)]
    rows = slice(1, 2)
    for history in histories:
        history.reset(1)
        history.add(rows, np.array([5]), np.ones((1, 1)))  # an earlier episode
        history.reset(1)
    tick = 0
    for index, (gap, sent_action, applied_action) in enumerate(steps):
        for history in histories:
            history.add(rows, np.array([tick]), np.array([[sent_action]]))
            history.replace_action(1, tick, None, np.array([applied_action]))
        tick += gap
        if index >= min(first_read_index, len(steps) - 1):
            eager, lazy = (
                history.compute_window_means(rows, np.array([tick]), history_spec) for history in histories
            )
            np.testing.assert_allclose(lazy, eager, atol=1e-9)
