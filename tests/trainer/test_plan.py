import numpy as np
import pytest
from msgspec.structs import replace

from ontick import BadInput
from ontick.sim_bridge.environment.vector_env import VectorEnv
from ontick.sim_bridge.tasks import registry
from ontick.trainer.plan import TrainingPlan
from ontick.trainer.presets import resolve_config
from tests.support.training import create_plan


def test_higher_rate_changes_only_the_ticks_in_a_decision_step():
    base_schedule = create_plan("cartpole", rate_hz=50, delay_s=0.05).schedule
    fast_schedule = create_plan("cartpole", rate_hz=1000, delay_s=0.05).schedule
    assert fast_schedule == base_schedule._replace(ticks_per_step=20)
    assert base_schedule.return_steps * base_schedule.step_s > 0.05


def test_as_published_counts_in_ticks_at_any_rate():
    schedule = create_plan("as-published-ravi", rate_hz=500).schedule
    assert (schedule.discount, schedule.return_steps, schedule.reward_scale) == (0.99, 1, 10)
    assert schedule.updates_per_s * schedule.step_s == 1


@pytest.mark.parametrize(
    ("rule", "action_rate_hz", "ticks_per_step", "discount", "updates_per_s"),
    [
        ("scaled-discount", 500, 1, 0.99**0.1, 500),
        ("action-repeat", 50, 1, 0.99, 50),
        ("rate-consistent", 500, 10, 0.99, 50),
    ],
)
def test_rules_at_ten_times_the_rate(rule, action_rate_hz, ticks_per_step, discount, updates_per_s):
    plan = create_plan("as-published-ravi", rate_hz=500, per_tick={"rule": rule})
    assert plan.rate_hz == action_rate_hz
    assert (plan.schedule.ticks_per_step, plan.schedule.updates_per_s) == (ticks_per_step, updates_per_s)
    assert plan.schedule.discount == pytest.approx(discount)
    assert TrainingPlan.from_config(plan.config).schedule == plan.schedule


def test_action_repeat_moves_the_robot_as_ten_equal_actions_do():
    plan = create_plan("as-published-ravi", rate_hz=500, per_tick={"rule": "action-repeat"})
    repeating_env = VectorEnv(plan.task, plan.rate_hz, 1)
    fast_env = VectorEnv(registry.load_task("cartpole"), 500, 1)
    for environment, step_count in ((repeating_env, 1), (fast_env, 10)):
        environment.reset(0, seed=0)
        rewards = [environment.step(np.ones((1, 1)), np.zeros(1)) for _ in range(step_count)]
        assert sum(rewards) == pytest.approx(1)
    assert repeating_env.get_observations().tolist() == fast_env.get_observations().tolist()


@pytest.mark.parametrize("preset", ["as-published-ravi", "as-published-petridis"])
def test_as_published_takes_nothing_from_a_tasks_own_preset(preset):
    configs = [replace(resolve_config(preset, {"task": task}), task="") for task in registry.BUILTIN_TASKS]
    assert configs == [configs[0]] * len(configs)


def test_task_alone_selects_its_own_preset():
    assert resolve_config(None, {"task": "acrobot"}) == resolve_config("acrobot", {})
    with pytest.raises(BadInput, match="needs a task"):
        resolve_config(None, {})
