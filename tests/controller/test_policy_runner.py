import numpy as np
import pytest

from ontick import Command
from ontick.controller.config import ServeConfig
from ontick.controller.policy_runner import PolicyRunner
from ontick.core.pipeline.action_history import HistorySpec
from ontick.core.pipeline.commands import CommandSchedule
from ontick.core.policy.onnx_policy import Actor, Policy
from tests.support.policies import write_linear_policy

FIRST_ROW = slice(0, 1)
ONE = np.ones((1, 1), np.float32)
VX_COMMANDS = (Command("vx", "m/s", -1, 1, default=0.25),)


def test_swap_blends_and_keeps_the_action_history(tmp_path):
    old_policy = Policy.load(write_linear_policy(tmp_path / "old.onnx", [[4]]))
    new_policy = Policy.load(
        write_linear_policy(tmp_path / "new.onnx", [[0], [10]], history=HistorySpec(1, 0.1))
    )
    policy_runner = PolicyRunner(old_policy, ServeConfig(blend_s=0.4))
    policy_runner.begin_episode(0, 1, ONE[0])
    actions = []
    for tick in range(30):
        if tick == 10:
            policy_runner.swap_policy(Actor(new_policy, 1))
        actions.append(policy_runner.compute_actions(FIRST_ROW, np.array([tick]), ONE, 0).actions.item())
        policy_runner.pipeline.finish_tick(FIRST_ROW, np.array([tick]), 4 * ONE)
    assert actions[9:] == pytest.approx(np.linspace(4, 40, 21))


def test_new_robot_does_not_inherit_a_setpoint(tmp_path):
    policy_runner = PolicyRunner(
        Policy.load(write_linear_policy(tmp_path / "p.onnx", [[0], [1]], commands=VX_COMMANDS)), ServeConfig()
    )
    policy_runner.set_commands([0], {"vx": 1}, now_ns=0)
    policy_runner.assign_row(0, CommandSchedule())
    assert policy_runner.compute_actions(FIRST_ROW, np.array([0]), ONE, 1).actions.item() == 0.25
