"""What a robot applied and measured reaches the recording, the status and the policy's history."""

import dataclasses
import re
import time

import pytest

import ontick
from ontick import Channel
from ontick.core.pipeline.action_history import HistorySpec
from ontick.core.recording.reader import Recording
from ontick.core.recording.schema import Event, Tick
from ontick.core.transport.protocol import MessageType
from tests.analysis import plants
from tests.support.fake_robots import CountingRobot
from tests.support.harness import arm_robot, run_cli, wait_for_robot_status
from tests.support.policies import write_linear_policy
from tests.support.waiting import wait_until

FORCE = Channel("force", "N", -4, 4)
PROBE = Channel("probe", "N", -4, 4)
ONE = Channel("one", "1")


class SlowReadRobot(CountingRobot):
    """Its channels are in another order than the policy's, and one is spare."""

    observations = (Channel("temperature", "K"), ONE)
    actions = (PROBE, FORCE)

    def read(self):
        time.sleep(0.002)
        return [300 + super().read()[0], 1]


@pytest.mark.realtime
@pytest.mark.parametrize("delay_s", [0, 0.05])
def test_applied_action_limits_and_read_time_are_recorded_shown_and_in_the_history(
    harness, tmp_path, delay_s
):
    # The force is 2.5, and the probe outputs the force in the oldest window of the history.
    gains = [[2.5, 0], *[[0, 0]] * 8, [0, 1], [0, 0]]
    policy = write_linear_policy(
        tmp_path / "p.onnx", gains, (ONE,), (FORCE, PROBE), history=HistorySpec(5, 0.04)
    )
    path = tmp_path / "log.mcap"
    controller = harness.serve(policy, "--record", path, "--delay-s", delay_s)
    limits = {"force": {"high": 0.38, "slew_per_s": 1}}
    robot = arm_robot(harness.connect(SlowReadRobot(), limits=limits, max_delay_s=delay_s))
    wait_until(lambda: robot.applied[-1][1:] == pytest.approx((0.38, 0.38)), timeout_s=5)
    robot.wait_for_actions(5)
    assert sum(0.01 < probe < 0.37 for _, probe, _ in robot.applied) > 5, "the history lacks the slew"

    status = wait_for_robot_status()
    assert status.applied_action == pytest.approx({"force": 0.38, "probe": 0.38})
    assert status.limits["force"] == {"low": -4, "high": 0.38, "slew_per_s": 1}
    assert status.read_p50_s >= 0.002
    assert status.limited_actions > 10
    assert "force=0.38 in [-4, 0.38] at up to 1/s" in run_cli("status").stdout
    controller.terminate()
    assert controller.wait() == 0

    records = [record.content for record in Recording(path)]
    (joined,) = [record for record in records if isinstance(record, Event) and record.event == "joined"]
    assert (joined.observations, joined.limits["force"].high) == (SlowReadRobot.observations, 0.38)
    ticks = [record for record in records if isinstance(record, Tick)]
    temperatures = [tick.observation["temperature"] for tick in ticks]
    assert temperatures == sorted(set(temperatures))
    assert min(tick.read_s for tick in ticks) >= 0.002
    reported_actions = {
        (tick.applied_action["probe"], tick.applied_action["force"]) for tick in ticks if tick.applied_action
    }
    assert len(reported_actions) > 10
    assert reported_actions <= {applied[1:] for applied in robot.applied}
    assert {tick.sent_action["force"] for tick in ticks if tick.sent_action} == {2.5}
    result = ontick.replay(path)
    assert result.ticks > 20
    assert result.max_error < 1e-6


NARROW_TASK = dataclasses.replace(plants.ECHO, actions=(Channel("echo", "1", -0.3, 0.3),), episode_s=2)


def test_lockstep_equals_eval_when_the_robot_clips_a_policy_with_a_history(tmp_path):
    arguments = [[1], [-0.5], [-0.3]], plants.ECHO.observations, plants.ECHO.actions
    policy = write_linear_policy(tmp_path / "p.onnx", *arguments, history=HistorySpec(2, 0.03))
    settings = {"task": f"{__name__}:NARROW_TASK", "delay_s": 0.05, "packet_loss": 0.1, "episodes": 2}
    report = ontick.run(policy, clock="lockstep", record=tmp_path / "log.mcap", **settings)
    assert report.returns == ontick.eval(policy, **settings).returns
    ticks = [
        record.content for record in Recording(tmp_path / "log.mcap") if isinstance(record.content, Tick)
    ]
    assert max(abs(*tick.sent_action.values()) for tick in ticks if tick.sent_action) > 0.4


@pytest.mark.realtime
@pytest.mark.parametrize("timestamp_step_ns", [40_000_000, 20_000_000], ids=["true-clock", "slow-clock"])
def test_robot_that_numbers_its_ticks_consecutively_at_half_the_rate_has_missed_ticks(
    harness, tmp_path, timestamp_step_ns
):
    controller = harness.serve(None, "--clock", "robot", "--record", tmp_path / "log.mcap")
    peer = harness.open_raw_client()
    peer.open_session()
    for sequence in range(31):
        time.sleep(0.04)
        peer.send(MessageType.OBSERVATION, bytes(4), sequence=sequence, time_ns=sequence * timestamp_step_ns)
        peer.receive(MessageType.ACTION)
    status = ontick.status()
    assert status.missed_ticks == status.robots[0].missed_ticks
    assert status.missed_ticks >= (30 if timestamp_step_ns == 40_000_000 else 15)
    if timestamp_step_ns == 40_000_000:  # a report takes seconds to draw, so one case checks it
        controller.terminate()
        controller.wait()
        page = ontick.report(tmp_path / "log.mcap").read_text()
        (missed_count,) = re.findall(r"<td>peer</td>\s*<td>31</td>\s*<td>(\d+)</td>", page)
        assert int(missed_count) == pytest.approx(status.missed_ticks, abs=2)
