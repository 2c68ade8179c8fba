import math
import struct

import pytest

from ontick.core.realtime import clock
from ontick.core.transport import protocol
from ontick.core.transport.protocol import Fault, GuardState, MalformedMessage, MessageType


def pop_actions(controller, name):
    """Return the sequence number and the value of each message, all of which must be actions."""
    messages = controller.pop_messages(name)
    assert all(message.kind == MessageType.ACTION for message in messages)
    return [(message.sequence, *struct.unpack("<f", message.payload)) for message in messages]


def test_each_robot_gets_a_request_and_the_action_for_its_own_observation(create_controller):
    controller = create_controller()
    sessions = {value: controller.open_session(name) for name, value in [("left", 3), ("right", 5)]}
    assert controller.scheduler.advance_if_due(controller.now_ns)
    controller.dispatcher.request_observations(controller.now_ns)
    assert controller.dispatcher.pending_reply_count == 2
    for value, session in reversed(sessions.items()):
        (request,) = controller.pop_messages(session.name)
        assert request.kind == MessageType.REQUEST
        controller.send_observation(session, request.sequence, [value])
    assert controller.dispatcher.pending_reply_count == 0
    controller.dispatcher.process_observations(controller.now_ns)
    assert pop_actions(controller, "left") == [(0, 3)]
    assert pop_actions(controller, "right") == [(0, 5)]


def test_only_the_newest_observation_is_answered_and_the_others_are_recorded(create_controller):
    controller = create_controller(clock="robot")
    session = controller.open_session("cart")
    for sequence in range(3):
        controller.send_observation(session, sequence, [10 + sequence])
    controller.dispatcher.process_observations(controller.now_ns)
    assert pop_actions(controller, "cart") == [(2, 12)]
    assert controller.recorder.record_idle_tick.call_count == 2


@pytest.mark.parametrize(
    ("sequence", "values", "message"),
    [
        (1, [0, 0], "payload has 8 bytes, expected 4"),
        (0, [0], "sequence must exceed 0, got 0"),
        (1, [0], "sequence 1 was not requested: the last tick is 0"),
    ],
)
def test_invalid_observation_is_rejected(create_controller, sequence, values, message):
    controller = create_controller()
    session = controller.open_session("cart")
    controller.scheduler.advance_if_due(controller.now_ns)
    controller.send_observation(session, 0)
    with pytest.raises(MalformedMessage, match=message):
        controller.send_observation(session, sequence, values)


def test_observation_that_is_not_finite_stops_only_its_own_robot(create_controller):
    controller = create_controller(clock="robot")
    controller.send_observation(controller.open_session("faulty"), 0, [math.nan])
    controller.send_observation(controller.open_session("healthy"), 0, [7])
    controller.dispatcher.process_observations(controller.now_ns)
    stop, heartbeat = controller.pop_messages("faulty")
    assert stop.kind == MessageType.STOP
    assert protocol.decode_status(stop.flags) == (GuardState.FAULTED, Fault.OBSERVATION_NOT_FINITE)
    assert heartbeat.flags == protocol.VOID_FLAG
    assert pop_actions(controller, "healthy") == [(0, 7)]


@pytest.mark.parametrize(("state", "halted"), [(GuardState.DISARMED, False), (GuardState.RUNNING, True)])
def test_robot_that_is_disarmed_or_was_sent_a_stop_gets_only_a_void_action(create_controller, state, halted):
    controller = create_controller(clock="robot")
    session = controller.open_session("cart")
    session.halted = halted
    controller.send_observation(session, 0, state=state)
    controller.dispatcher.process_observations(controller.now_ns)
    (action,) = controller.pop_messages("cart")
    assert (action.kind, action.flags, action.payload) == (MessageType.ACTION, protocol.VOID_FLAG, b"")


@pytest.mark.parametrize(("halted", "expected_actions"), [(False, [(0, 7)]), (True, [])])
def test_delayed_action_is_sent_when_due_unless_the_robot_was_sent_a_stop(
    create_controller, monkeypatch, halted, expected_actions
):
    controller = create_controller(clock="robot", delay_s=0.05)
    monkeypatch.setattr(clock, "now_ns", lambda: controller.now_ns)
    session = controller.open_session("cart")
    controller.send_observation(session, 0, [7])
    controller.dispatcher.process_observations(controller.now_ns)
    due_ns = controller.now_ns + 50_000_000
    assert controller.dispatcher.next_action_due_ns == due_ns
    controller.dispatcher.send_due_actions(due_ns - 1)
    assert pop_actions(controller, "cart") == []
    session.halted = halted
    controller.dispatcher.send_due_actions(due_ns)
    assert pop_actions(controller, "cart") == expected_actions
    assert controller.dispatcher.next_action_due_ns == clock.NEVER_NS
