import pytest

from ontick import Channel
from ontick.core.realtime.clock import NEVER_NS, to_ns
from ontick.core.transport import protocol
from ontick.core.transport.handshake import Welcome
from ontick.core.transport.keys import KeyIdentity
from ontick.core.transport.protocol import GuardState, MessageType
from tests.controller.offline_controller import create_message

SESSION_TIMEOUT_NS = to_ns(1 + 3 / 50)


def test_repeated_hello_gets_the_same_welcome_and_opens_one_session(create_controller):
    controller = create_controller(delay_s=0.03)
    assert controller.send_hello("cart") is controller.send_hello("cart")
    first_reply, second_reply = controller.pop_messages("cart")
    assert first_reply == second_reply
    assert first_reply.kind == MessageType.WELCOME
    welcome = protocol.decode_payload(first_reply, Welcome)
    assert (welcome.clock, welcome.rate_hz, welcome.delay_s) == ("controller", 50, 0.03)


@pytest.mark.parametrize(
    ("settings", "hello_options", "expected_reason"),
    [
        ({}, {"observations": (Channel("count", "m"),)}, "reports 'count' in m"),
        ({}, {"identity": KeyIdentity("robots", "arm")}, "with the key of robots/arm"),
        ({"clock": "lockstep"}, {}, "is physical"),
    ],
)
def test_rejected_hello_gets_a_bye_with_the_reason(
    create_controller, settings, hello_options, expected_reason
):
    controller = create_controller(**settings)
    assert controller.send_hello("cart", **hello_options) is None
    (reply,) = controller.pop_messages("cart")
    assert reply.kind == MessageType.BYE
    assert expected_reason in protocol.decode_payload(reply, protocol.Reason).refused


def test_new_session_on_the_same_connection_replaces_the_old_one_and_reuses_its_row(create_controller):
    controller = create_controller()
    old_session = controller.open_session("cart")
    other_session = controller.open_session("arm")
    new_session = controller.send_hello("cart", session_id=2)
    replies = [(message.kind, message.session) for message in controller.pop_messages("cart")]
    assert replies == [(MessageType.BYE, 1), (MessageType.WELCOME, 2)]
    assert (old_session.row, other_session.row, new_session.row) == (0, 1, 0)


@pytest.mark.parametrize(("state", "is_lost"), [(GuardState.DISARMED, False), (GuardState.RUNNING, True)])
def test_silent_session_closes_after_its_timeout_and_is_lost_if_armed(create_controller, state, is_lost):
    controller = create_controller(clock="robot")
    session = controller.open_session("cart")
    controller.send_observation(session, 0, state=state)
    controller.sessions.close_timed_out_sessions(controller.now_ns + SESSION_TIMEOUT_NS)
    assert controller.sessions.connected
    controller.sessions.close_timed_out_sessions(controller.now_ns + SESSION_TIMEOUT_NS + 1)
    assert not controller.sessions.connected
    assert (session in controller.sessions.lost) == is_lost


def test_only_a_bye_with_the_sessions_id_closes_it_and_the_last_one_pauses_the_ticks(create_controller):
    controller = create_controller()
    session = controller.open_session("cart")
    for session_id, expected_deadline_ns in [(2, controller.now_ns), (1, NEVER_NS)]:
        assert controller.sessions.connected
        message = create_message(MessageType.BYE, session_id, protocol.encode_reason())
        controller.sessions.handle_bye(session.address, None, message, controller.now_ns)
        assert controller.scheduler.deadline_ns == expected_deadline_ns
    assert not controller.sessions.connected
    assert not controller.sessions.lost
