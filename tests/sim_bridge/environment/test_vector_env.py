import dataclasses

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ontick
from ontick.core.pipeline.injection import LOST_DELAY_NS
from ontick.sim_bridge.environment.options import TaskOptions
from ontick.sim_bridge.environment.vector_env import VectorEnv
from ontick.sim_bridge.tasks import registry

MS = 10**6


def step_integrator(state, action, dt_s, setpoints):
    """The state is the integral of the action, and the longest step so far. It terminates above 100."""
    integral = state[0] + action[0] * dt_s
    return np.array([integral, np.maximum(state[1], dt_s)]), np.ones(len(dt_s)), integral > 100


INTEGRATOR = ontick.Task(
    observations=(ontick.Channel("total", "s"), ontick.Channel("longest", "s")),
    actions=(ontick.Channel("rate", "1", -1000, 1000),),
    base_rate_hz=50,
    episode_s=10,
    terminal_reward=-7,
    physics=ontick.Equations(start=lambda _: np.zeros(2), step=step_integrator),
)


def create_environment(task=INTEGRATOR, rate_hz=50, batch_size=1):
    environment = VectorEnv(task, rate_hz, batch_size)
    for env_index in range(batch_size):
        environment.reset(env_index, env_index)
    return environment


def run_episode(environment, action):
    episode_return = 0
    while not environment.done[0]:
        episode_return += environment.step(np.array([[action]]), np.zeros(1, int))[0]
    return episode_return


@given(
    st.lists(
        st.lists(st.tuples(st.floats(-1, 1), st.integers(0, 150)), min_size=3, max_size=3),
        min_size=1,
        max_size=25,
    )
)
def test_each_action_is_in_force_from_its_arrival_to_the_next(ticks):
    environment = create_environment(batch_size=3)
    arrival_ms = np.zeros(3, int)
    active_actions = np.zeros((3, 20 * len(ticks)))  # by the millisecond
    for tick, actions_and_delays in enumerate(ticks):
        actions, delays_ms = np.array(actions_and_delays).T
        arrival_ms = np.maximum(arrival_ms, 20 * tick + delays_ms.astype(int))
        environment.step(actions[:, None], (arrival_ms - 20 * tick) * MS)
        for env_index in range(3):
            active_actions[env_index, arrival_ms[env_index] :] = actions[env_index]
    np.testing.assert_allclose(
        environment.get_observations()[:, 0], active_actions.sum(axis=1) / 1000, atol=1e-6
    )


@pytest.mark.parametrize("rate_hz", [0.7, 7, 50, 300, 1000])
def test_return_is_the_same_at_any_rate_and_no_step_is_longer_than_the_base(rate_hz):
    environment = create_environment(rate_hz=rate_hz)
    assert run_episode(environment, 0) == pytest.approx(500, abs=1e-3)
    assert environment.get_observations()[0, 1] <= np.float32(0.02)
    assert not environment.terminated[0]


@pytest.mark.parametrize("rate_hz", [1, 50, 500])
def test_termination_is_found_within_a_tick_and_its_reward_is_paid_once(rate_hz):
    environment = create_environment(rate_hz=rate_hz)
    assert run_episode(environment, 200.1) == pytest.approx(25 - 7)
    assert environment.failed[0]


def test_lost_actions_trip_the_watchdog_and_stopping_is_penalized():
    environment = create_environment(dataclasses.replace(INTEGRATOR, stopped_reward=-2))
    rewards = [environment.step(np.ones((1, 1)), np.array([LOST_DELAY_NS]))[0] for _ in range(6)]
    assert rewards == [1, 1, 1, 1, 1 - 2 * 495, 0]
    assert environment.failed[0]
    assert not environment.terminated[0]


@pytest.mark.parametrize("rate_hz", [50, 500])
def test_dynamics_noise_gives_the_same_standard_deviation_at_any_rate(rate_hz):
    environment = create_environment(
        dataclasses.replace(INTEGRATOR, dynamics_noise=0.1), rate_hz, batch_size=500
    )
    for _ in range(rate_hz // 2):
        environment.step(np.zeros((500, 1)), np.zeros(500, int))
    assert environment.get_observations()[:, 0].std() == pytest.approx(0.1 * 25**0.5, rel=0.1)


@pytest.mark.parametrize("name", registry.BUILTIN_TASKS)
def test_episode_is_the_same_alone_in_a_batch_and_after_another(name):
    task = registry.load_task(name, TaskOptions(dynamics_noise=1e-3))

    def get_final_observation(environment, env_index, batch_size):
        environment.reset(env_index, 42)
        rng = np.random.default_rng(0)
        for _ in range(30):
            actions = np.tile(rng.uniform(-1, 1, len(task.actions)), (batch_size, 1))
            environment.step(actions, (np.arange(batch_size) - env_index + 5) * MS)
        return environment.get_observations()[env_index]

    single_environment = create_environment(task, task.base_rate_hz)
    batched_environment = create_environment(task, task.base_rate_hz, batch_size=2)
    expected = get_final_observation(single_environment, 0, 1)
    np.testing.assert_array_equal(expected, get_final_observation(batched_environment, 1, 2))
    np.testing.assert_array_equal(expected, get_final_observation(single_environment, 0, 1))
    single_environment.close()
    batched_environment.close()
