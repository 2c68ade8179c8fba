"""Transitions from a robot's records."""

import numpy as np
import pytest

import ontick
from ontick import BadInput
from ontick.core.pipeline.injection import Injection
from ontick.core.recording.schema import Event, Record, Setup, Tick
from ontick.trainer.data.robot_transitions import (
    RecordConverter,
    load_configured_recordings,
    load_reported_reward,
)
from ontick.trainer.storage.run_directory import RunDirectory
from tests.support.tracking_task import write_tracking_task
from tests.support.training import create_plan

SETTINGS = {"reward_scale": 1, "action_rate_penalty": 0, "end_penalty": 0, "max_increment": None}


def create_tick(number, hinge, **fields):
    """The action that is sent is 1.5, which is the network's 1."""
    return Tick(
        session="1",
        episode=1,
        sequence=number,
        robot_time_s=0,
        latency_s=0,
        observation={"hinge": hinge, "hinge_velocity": 0},
        **{"tick": number, "command": {"goal": 0}, "sent_action": {"hinge": 1.5}} | fields,
    )


def convert_messages(plan, messages, rate_hz=50):
    converter = RecordConverter(
        plan, load_reported_reward(plan), Setup(plan.interface, rate_hz, "robot", Injection())
    )
    records = [Record(0, "robot", message) for message in (Event("joined", session="1"), *messages)]
    rows = np.concatenate(converter.convert_records(records, is_final=True).transitions)
    return plan.layout.split_columns(rows)


@pytest.fixture(scope="module")
def plan(tmp_path_factory):
    return create_plan(write_tracking_task(tmp_path_factory.mktemp("task"), base_rate_hz=50), **SETTINGS)


def test_transition_has_the_applied_action_and_the_reward_of_the_next_observation(plan):
    ticks = [create_tick(0, 0.1), create_tick(1, 0.2, applied_sequence=0, applied_action={"hinge": -0.75})]
    transitions = convert_messages(plan, [*ticks, create_tick(2, 0.4)])
    np.testing.assert_allclose(transitions.actions[:, 0], [-0.5, 1])
    np.testing.assert_allclose(transitions.rewards[:, 0], [-0.2, -0.4])
    np.testing.assert_allclose(transitions.inputs[:, 0], [0.1, 0.2])
    np.testing.assert_allclose(transitions.next_inputs[:, 0], [0.2, 0.4])


def test_target_at_its_bound_stands_for_every_increment_beyond_it(tmp_path):
    plan = create_plan(write_tracking_task(tmp_path, base_rate_hz=50))
    actions = convert_messages(plan, [create_tick(number, 1.5) for number in range(100)]).actions
    assert 0 <= actions.min() < 0.1
    assert 0.9 < actions.max() <= 1


def test_no_transition_spans_a_gap_a_stop_or_a_missing_value(plan):
    before_stop = [create_tick(number, number) for number in (0, 1, 5, 6)]
    after_stop = [create_tick(number, hinge) for number, hinge in enumerate([10, 11, None, 13, 14])]
    transitions = convert_messages(plan, [*before_stop, Event("disarmed", session="1"), *after_stop])
    assert transitions.inputs[:, 0].tolist() == [0, 5, 10, 13]
    assert transitions.next_inputs[:, 0].tolist() == [1, 6, 11, 14]
    assert transitions.discounts.all()


@pytest.mark.parametrize(("fault", "is_terminal"), [("observation out of range", True), ("peer lost", False)])
def test_only_leaving_the_safe_range_is_a_termination_and_it_is_no_escape(plan, fault, is_terminal):
    ending = [Event("faulted", session="1", detail=fault), create_tick(2, 3, tick=None, sent_action=None)]
    transitions = convert_messages(plan, [create_tick(0, 1), create_tick(1, 2), *ending])
    assert (transitions.discounts[-1] == 0) == is_terminal
    expected_reward = -3 / (1 - plan.schedule.discount) if is_terminal else -2
    assert transitions.rewards[-1, 0] == pytest.approx(expected_reward)


def test_faster_robot_gives_one_step_for_each_base_period_and_another_rate_is_refused(plan):
    ticks = [create_tick(number, number, sent_action={"hinge": 1.5 * (number % 2)}) for number in range(9)]
    transitions = convert_messages(plan, ticks, rate_hz=200)
    assert transitions.next_inputs[:, 0].tolist() == [4, 8]
    assert transitions.actions[:, 0].tolist() == [0.5, 0.5]
    with pytest.raises(BadInput, match="multiple of the learner's 50 Hz, got 120 Hz"):
        convert_messages(plan, ticks, rate_hz=120)


def test_reward_that_needs_an_unreported_signal_is_refused_before_any_tick(tmp_path):
    task_path = write_tracking_task(tmp_path, reward=[{"of": "hinge_torque"}])
    with pytest.raises(
        BadInput, match="needs the signal 'hinge_torque' in N m, which the robot does not report"
    ):
        convert_messages(create_plan(task_path), [])


@pytest.mark.realtime
def test_recorded_rewards_equal_the_simulators_and_recordings_survive_a_resume(tmp_path):
    task_path = write_tracking_task(tmp_path, base_rate_hz=50)
    settings = {"train_s": 8, "warmup_s": 1, "envs": 2, "evaluations": 1, "eval_episodes": 1, "workers": 1}
    policy = ontick.train(task_path, out=tmp_path / "first", **settings).policy
    recording = tmp_path / "run.mcap"
    report = ontick.run(policy, task=str(task_path), clock="lockstep", episodes=1, record=recording)
    plan = create_plan(task_path, recordings=recording, **SETTINGS)
    rewards = plan.layout.split_columns(load_configured_recordings(plan)).rewards
    assert len(rewards) == 99  # no observation follows an episode's last action
    assert rewards.sum() == pytest.approx(report.mean_return, rel=0.03)
    for train_s in (8, 12):
        ontick.train(
            task_path,
            out=tmp_path / "second",
            recordings=[recording],
            resume=True,
            **settings | {"train_s": train_s},
        )
    assert sum(map(len, RunDirectory(tmp_path / "second").read_replay_buffer())) == 12 * 50
