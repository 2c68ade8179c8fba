import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from ontick.sim_bridge.physics.randomization import PushConfig, PushSchedule


@given(st.lists(st.floats(1e-4, 3), min_size=1, max_size=40), st.integers(0, 99))
def test_push_impulse_does_not_depend_on_how_time_is_divided(durations_s, seed):
    multi_step_schedule, single_step_schedule = (
        PushSchedule(PushConfig(10, 0.2, 0.5), np.random.default_rng(seed)) for _ in range(2)
    )
    impulse = sum(
        np.multiply(multi_step_schedule.advance(duration_s), duration_s) for duration_s in durations_s
    )
    np.testing.assert_allclose(
        impulse, np.multiply(single_step_schedule.advance(sum(durations_s)), sum(durations_s)), atol=1e-9
    )
