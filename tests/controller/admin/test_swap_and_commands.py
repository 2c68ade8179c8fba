import time

import numpy as np
import pytest
from onnx import helper

import ontick
from ontick import BadInput, Channel, Command
from ontick.core.pipeline.action_history import HistorySpec
from tests.support.fake_robots import CountingRobot
from tests.support.harness import ONTICK_COMMAND, arm_robot, run_cli_json, wait_for_robot_status
from tests.support.onnx_models import add_unused_computation, write_100_mb_policy
from tests.support.policies import write_linear_policy
from tests.support.waiting import wait_until

pytestmark = pytest.mark.realtime
VX_COMMANDS = (Command("vx", "m/s", -1, 1, default=0.25),)


def test_swap_changes_the_policy_under_an_armed_robot_and_keeps_the_limits(harness, tmp_path):
    harness.serve(None, "limits.echo.low=-0.5", "--blend-s", "0.4")
    robot = CountingRobot()
    robot.create_observation = lambda _: [1]
    arm_robot(harness.connect(robot))
    negated_policy = write_linear_policy(tmp_path / "negated.onnx", [[-1]])
    run_cli_json("swap", negated_policy.name, cwd=tmp_path)
    wait_until(lambda: robot.applied[-1][1] == -0.5)
    actions = [action for _, action in robot.applied]
    assert actions == sorted(actions, reverse=True)
    assert len(set(actions)) > 2
    assert ontick.status().policy == str(negated_policy)
    assert len(robot.stops) == 1


def test_incompatible_policy_is_rejected_and_the_current_one_keeps_running(harness, tmp_path):
    harness.serve()
    robot = arm_robot(harness.connect())
    (tmp_path / "truncated.onnx").write_bytes(harness.echo_policy.read_bytes()[:100])
    paths_by_error = {
        "truncated": tmp_path / "truncated.onnx",
        "No such file": tmp_path / "absent",
        "not a file": tmp_path,
    }
    for message, contract_fields in {
        "its observations are total": {"observations": (Channel("total", "1"),)},
        r"its actions are echo \(V\)": {"actions": (Channel("echo", "V", -1, 1),)},
        "wider": {"actions": (Channel("echo", "1", -1, 2e7),)},
        "made for 60 Hz": {"rate_hz": 60},
        "its commands differ": {"commands": VX_COMMANDS, "gains": [[1], [0]]},
        "history spans 2 s": {"history": HistorySpec(1, 2), "gains": [[1], [0]]},
    }.items():
        paths_by_error[message] = write_linear_policy(
            tmp_path / f"{len(paths_by_error)}.onnx", **contract_fields
        )
    for message, path in paths_by_error.items():
        with pytest.raises(BadInput, match=message):
            ontick.swap(path)
    assert robot.wait_for_actions()
    assert ontick.status().policy == str(harness.echo_policy)


def test_setpoints_are_bounded_apply_to_one_robot_and_fall_to_their_defaults(harness, tmp_path):
    harness.serve(
        write_linear_policy(tmp_path / "p.onnx", [[0], [1]], commands=VX_COMMANDS),
        "--command-timeout-s",
        "0.2",
    )
    commanded_robot, other_robot = (
        arm_robot(harness.connect(name=name), name) for name in ("commanded", "other")
    )
    for values, message in (
        ({"vx": 1.5}, "outside its bounds"),
        ({"vy": 0}, "unknown command"),
        ({"vx": np.nan}, "finite"),
    ):
        with pytest.raises(BadInput, match=message):
            ontick.command(values)
    command_process = harness.start(*ONTICK_COMMAND, "command", "vx=-0.5", "--robot", "commanded")
    wait_until(lambda: commanded_robot.applied[-1][1] == -0.5)
    time.sleep(0.4)
    wait_until(lambda: commanded_robot.applied[-1][1] == -0.5)
    command_process.kill()
    wait_until(lambda: commanded_robot.applied[-1][1] == 0.25)
    assert {action for _, action in other_robot.applied} == {0.25}


def test_command_timeout_moves_the_target_in_equal_steps(harness, tmp_path):
    harness.serve(write_linear_policy(tmp_path / "p.onnx", [[0], [1]], commands=VX_COMMANDS))
    robot = arm_robot(harness.connect())
    ontick.command({"vx": -1})
    wait_until(lambda: robot.applied[-1][1] == -1)
    wait_until(lambda: robot.applied[-1][1] == 0.25)
    actions = [action for _, action in robot.applied]
    blend = np.array(actions[actions.index(-1) :])
    assert (np.diff(blend) >= 0).all()
    assert len(set(blend)) > 10
    assert (blend + 1) / 0.05 == pytest.approx(np.round((blend + 1) / 0.05), abs=1e-4)


def test_swap_to_narrower_bounds_can_be_undone(harness, tmp_path):
    harness.serve()
    ontick.swap(write_linear_policy(tmp_path / "narrow.onnx", actions=(Channel("echo", "1", -1, 1),)))
    ontick.swap(harness.echo_policy)
    assert ontick.status().policy == str(harness.echo_policy)


def test_swap_to_a_100_mb_policy_and_back_causes_no_fault(harness, tmp_path):
    path = write_100_mb_policy(tmp_path / "large.onnx")
    harness.serve()
    robot = arm_robot(harness.connect(timeout_s=0.5))
    for policy in (path, harness.echo_policy):
        ontick.swap(policy)
        robot.wait_for_actions(30)
    assert wait_for_robot_status().last_fault is None


def test_swap_to_a_policy_that_needs_more_than_a_period_is_rejected(harness, tmp_path):
    nodes = [
        helper.make_node("Mul", ["observation", "zeros"], ["row"]),
        helper.make_node("Unsqueeze", ["row", "axis_1"], ["rows"]),
        helper.make_node("Unsqueeze", ["row", "axis_2"], ["columns"]),
        helper.make_node("Mul", ["rows", "columns"], ["square"]),
        helper.make_node("MatMul", ["square", "square"], ["product"]),
        helper.make_node("Flatten", ["product"], ["extra"]),
    ]
    weights = {"zeros": np.zeros((1, 700), np.float32), "axis_1": np.array([1]), "axis_2": np.array([2])}
    slow_policy = add_unused_computation(write_linear_policy(tmp_path / "slow.onnx"), nodes, weights)
    harness.serve(None, "--rate-hz", "2000")
    with pytest.raises(BadInput, match=r"its inference takes .* the period at 2000 Hz is 0\.5 ms"):
        ontick.swap(slow_policy)
    assert ontick.status().policy == str(harness.echo_policy)
