import numpy as np
import pytest

from ontick import BadInput, Channel, Command
from ontick.core.arrays import ALL_ROWS
from ontick.core.pipeline.injection import LOST_DELAY_NS, Injection
from ontick.core.pipeline.limits import Limit
from ontick.core.pipeline.pipeline import Pipeline
from ontick.core.policy.contract import Interface

INTERFACE = Interface(
    observations=(Channel("elbow", "rad"), Channel("speed", "rad/s")),
    actions=(Channel("elbow", "rad", -2, 2), Channel("torque", "N m", -5, 5)),
    commands=(Command("vx", "m/s", -1, 1, hold_s=0.5),),
)


def run_pipeline(
    tick_count=2000, batch_size=1, row=0, seed=3, get_observation=lambda tick: (0, 0), **injection
):
    """Run at 100 Hz. Return the policy's inputs and the delays in ns of `row`, whose seed is `seed`."""
    pipeline = Pipeline(INTERFACE, 100, batch_size, Injection(**injection), {}, draw_commands=True)
    for row_index in range(batch_size):
        pipeline.reset(row_index, seed + row_index - row, np.zeros(2))
    inputs = []
    delays_ns = []
    for tick in range(tick_count):
        ticks = np.full(batch_size, tick)
        observations = np.tile(np.float32(get_observation(tick)), (batch_size, 1))
        inputs.append(pipeline.begin_tick(ALL_ROWS, ticks, observations, INTERFACE)[row])
        _, tick_delays_ns = pipeline.finish_tick(ALL_ROWS, ticks, np.zeros((batch_size, 2), np.float32))
        delays_ns.append(tick_delays_ns[row])
    return np.array(inputs), np.array(delays_ns)


def test_batch_size_does_not_change_an_episodes_randomness():
    injection = {"noise_std": (0, 1), "bias": (-1, 1), "delay_s": (0, 0.1), "delay_jitter_s": 0.02}
    single_results = run_pipeline(1200, packet_loss=0.1, **injection)
    batched_results = run_pipeline(1200, batch_size=5, row=3, packet_loss=0.1, **injection)
    for expected, actual in zip(single_results, batched_results, strict=True):
        np.testing.assert_array_equal(actual, expected)


def test_noise_affects_only_the_named_robot_channels():
    inputs, _ = run_pipeline(noise_std={"speed": 0.5})
    assert not inputs[:, 0].any()
    assert inputs[:, 1].std() == pytest.approx(0.5, rel=0.05)
    assert len(set(inputs[:50, 2])) == 1


def test_commands_are_redrawn_within_their_bounds_every_hold():
    values = run_pipeline(tick_count=500)[0][:, 2]
    assert np.flatnonzero(np.diff(values)).tolist() == list(range(49, 499, 50))
    assert np.abs(values).max() <= 1


def test_observations_are_biased_quantized_and_delayed():
    inputs, _ = run_pipeline(
        6,
        get_observation=lambda tick: (tick, tick),
        bias={"elbow": 0.3},
        quantum={"speed": 3},
        observation_delay_s=0.015,
    )
    np.testing.assert_allclose(inputs[:, 0], [0.3, 0.3, 0.3, 1.3, 2.3, 3.3])
    np.testing.assert_array_equal(inputs[:, 1], [0, 0, 0, 0, 3, 3])


def test_jitter_stays_in_its_range_and_never_reorders():
    _, delays_ns = run_pipeline(delay_s=0.01, delay_jitter_s=0.03)
    assert 10e6 <= delays_ns.min() < 12e6
    assert 38e6 < delays_ns.max() <= 40e6
    assert (np.diff(delays_ns + np.arange(len(delays_ns)) * 10**7) >= 0).all()


def test_packet_loss_drops_that_fraction_of_actions():
    assert (run_pipeline(packet_loss=0.25)[1] == LOST_DELAY_NS).mean() == pytest.approx(0.25, abs=0.03)


def test_range_is_sampled_once_per_episode():
    delays_by_episode = [set(run_pipeline(5, seed=seed, delay_s=(0.01, 0.05))[1]) for seed in range(20)]
    sampled_delays_ns = set.union(*delays_by_episode)
    assert all(len(delays_ns) == 1 for delays_ns in delays_by_episode)
    assert len(sampled_delays_ns) == 20
    assert min(sampled_delays_ns) >= 10e6
    assert max(sampled_delays_ns) <= 50e6


def test_noise_on_an_unknown_channel_is_rejected():
    with pytest.raises(BadInput, match=r"noise_std: unknown channel 'sped' .did you mean 'speed'"):
        run_pipeline(noise_std={"sped": 1})


def test_slew_starts_where_a_position_servo_is_and_at_zero_torque():
    limits = {"elbow": Limit(slew_per_s=10), "torque": Limit(high=0.15, slew_per_s=10)}
    pipeline = Pipeline(INTERFACE, 100, 1, Injection(), limits, draw_commands=False)
    pipeline.reset(0, 0, np.array([1.0, 0.0]))
    sent = [
        pipeline.finish_tick(ALL_ROWS, np.array([tick]), np.float32([[-2, 5]]))[0][0] for tick in range(3)
    ]
    np.testing.assert_allclose(sent, [[0.9, 0.1], [0.8, 0.15], [0.7, 0.15]], rtol=1e-6)


def test_limits_can_only_tighten():
    with pytest.raises(BadInput, match="not a range within the bounds of 'torque'"):
        Pipeline(INTERFACE, 100, 1, Injection(), {"torque": Limit(high=6)}, draw_commands=False)
