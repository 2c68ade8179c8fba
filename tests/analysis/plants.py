"""Tasks whose margins are known."""

import dataclasses

import numpy as np

import ontick

POLE = 2.0
GAIN = 6.0


def _step_unstable(state, action, dt_s, _):
    """x' = POLE x + u, exactly."""
    growth = np.exp(POLE * dt_s)
    state = growth * state + (growth - 1) / POLE * action
    return state, np.ones(len(dt_s)), np.abs(state[0]) > 10


UNSTABLE = ontick.Task(
    observations=(ontick.Channel("x", "m"),),
    actions=(ontick.Channel("u", "m/s", -1000, 1000),),
    base_rate_hz=20,
    episode_s=40,
    physics=ontick.Equations(lambda rng: rng.uniform(0.5, 1, 1), _step_unstable),
)
SHORT_UNSTABLE = dataclasses.replace(UNSTABLE, episode_s=1, base_rate_hz=50)


def compute_spectral_radius(rate_hz, delay_s):
    """The sampled loop has u = -GAIN x. Its state is x and the past actions, newest first."""
    period_s = 1 / rate_hz
    delay_ticks = int(delay_s // period_s)
    remainder_s = delay_s % period_s
    transition = np.eye(delay_ticks + 2, k=-1)
    transition[1, 0] = -GAIN
    actions_by_age = np.vstack([transition[1], np.eye(delay_ticks + 2)[1:]])
    # The older action applies for `remainder_s`, and the newer one for the rest of the period.
    newer_gain = (np.exp(POLE * (period_s - remainder_s)) - 1) / POLE
    older_gain = (np.exp(POLE * period_s) - 1) / POLE - newer_gain
    transition[0] = newer_gain * actions_by_age[delay_ticks] + older_gain * actions_by_age[delay_ticks + 1]
    transition[0, 0] += np.exp(POLE * period_s)
    return np.abs(np.linalg.eigvals(transition)).max()


def _step_echo(time_s, action, dt_s, _):
    """The cost is the squared distance from a wave of period 1 s, so a delay of 1 s costs nothing."""
    error = action[0] - np.sin(2 * np.pi * time_s[0])
    return time_s + dt_s, -(error**2), np.zeros(len(dt_s), bool)


ECHO = ontick.Task(
    observations=(ontick.Channel("wave", "1"),),
    actions=(ontick.Channel("echo", "1", -1, 1),),
    base_rate_hz=100,
    episode_s=20,
    physics=ontick.Equations(
        lambda rng: rng.random(1),
        _step_echo,
        lambda time_s: np.sin(2 * np.pi * time_s),
    ),
)
SHORT_ECHO = dataclasses.replace(ECHO, episode_s=2, base_rate_hz=50)


def _step_tracking(state, action, dt_s, setpoints):
    """x' = u, with the squared distance from the set-point as the cost."""
    return state + action * dt_s, -((state[0] - setpoints[0]) ** 2), np.zeros(len(dt_s), bool)


TRACKING = dataclasses.replace(
    SHORT_UNSTABLE,
    actions=(ontick.Channel("u", "m/s", -10, 10),),
    commands=(ontick.Command("target", "m", -1, 1, hold_s=0.3),),
    physics=ontick.Equations(lambda rng: rng.uniform(0.5, 1, 1), _step_tracking),
)

DEADLINE_S = 0.01
"""An episode of a deadline task is late if no action is in force by then."""


def create_deadline_task(failure_rate=0.0, late_failure_rate=0.0, late_zero_reward_rate=0.0):
    """The reward is the action, in the last half of an episode. The best action is the observation, 1.

    A random policy earns half, so a late policy's true score fraction is 1 - 2 x `late_zero_reward_rate`.
    An episode fails only in its last step, which costs no reward.
    """

    def step(state, action, dt_s, _):
        time_s, uniform_sample, is_late = state
        is_late = np.maximum(is_late, (action[0] == 0) & (time_s + dt_s > DEADLINE_S))
        is_rewarded = (time_s > 0.1 - 1e-6) & (uniform_sample >= is_late * late_zero_reward_rate)
        is_last_step = time_s + dt_s > 0.2 - 1e-6
        has_failed = is_last_step & (uniform_sample < np.where(is_late, late_failure_rate, failure_rate))
        return np.array([time_s + dt_s, uniform_sample, is_late]), action[0] * is_rewarded, has_failed

    return ontick.Task(
        observations=(ontick.Channel("one", "1"),),
        actions=(ontick.Channel("u", "1", 0, 1),),
        base_rate_hz=50,
        episode_s=0.2,
        physics=ontick.Equations(
            lambda rng: np.array([0, rng.random(), 0]), step, lambda state: np.ones_like(state[:1])
        ),
    )


ALWAYS_FAILS = create_deadline_task(failure_rate=1, late_failure_rate=1)
HALF_FAIL_WHEN_LATE = create_deadline_task(late_failure_rate=0.5)
TENTH_FAIL_WHEN_LATE = create_deadline_task(late_failure_rate=0.1)
FEW_FAIL_WHEN_LATE = create_deadline_task(late_failure_rate=0.04)
FIFTH_UNREWARDED_WHEN_LATE = create_deadline_task(late_zero_reward_rate=0.2)

SOFT_THRESHOLD_S = 0.03
"""The delay at which a tenth of `SOFT_DEADLINE`'s episodes fail. Each further 4 ms adds another tenth."""


def _step_soft_deadline(state, action, dt_s, _):
    """An episode fails at its end if its first action arrived after its own, random deadline."""
    time_s, deadline_s, waited_s = state
    waited_s = waited_s + dt_s * (action[0] == 0)
    has_failed = (time_s + dt_s > 0.2 - 1e-6) & (waited_s > deadline_s)
    return np.array([time_s + dt_s, deadline_s, waited_s]), action[0] * (time_s > 0.1 - 1e-6), has_failed


SOFT_DEADLINE = dataclasses.replace(
    ALWAYS_FAILS,
    physics=ontick.Equations(
        lambda rng: np.array([0, SOFT_THRESHOLD_S + rng.uniform(-0.004, 0.036), 0]),
        _step_soft_deadline,
        lambda state: np.ones_like(state[:1]),
    ),
)
