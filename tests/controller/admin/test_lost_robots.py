"""A stop succeeds only if every robot that may be moving has acknowledged it."""

import threading

import pytest

import ontick
from ontick import BadInput, OntickError
from ontick.core.transport import protocol
from ontick.core.transport.protocol import GuardState, MessageType
from tests.support.harness import arm_robot, run_cli, run_cli_json
from tests.support.waiting import wait_until

pytestmark = pytest.mark.realtime


def get_states():
    return sorted((robot.name, robot.state) for robot in ontick.status().robots)


def join_running_peer(harness, name, session=7):
    peer = harness.open_raw_client(session=session)
    peer.open_session(name)
    report_running(peer)
    return peer


def report_running(peer):
    sequence = peer.receive(MessageType.REQUEST).sequence
    peer.send(MessageType.OBSERVATION, bytes(4), flags=GuardState.RUNNING, sequence=sequence)
    peer.receive(MessageType.ACTION)


def test_robot_whose_read_hangs_stays_listed_and_fails_a_stop_until_it_rejoins(harness):
    harness.serve()
    hung, healthy = (arm_robot(harness.connect(name=name), name) for name in ("hung", "healthy"))
    read_may_return = threading.Event()
    harness.callback(read_may_return.set)
    hung.create_observation = lambda count: [count * read_may_return.wait()]
    wait_until(lambda: ("hung", "running") not in get_states())
    result = run_cli("stop")
    assert result.returncode == 1
    assert "the stop was NOT acknowledged by 'hung'" in result.stderr
    assert len(healthy.stops) == 2
    assert get_states() == [("healthy", "disarmed"), ("hung", "lost")]
    assert ontick.stop("healthy") == ["healthy"]
    with pytest.raises(OntickError, match="'hung' is lost"):
        ontick.arm("hung")
    read_may_return.set()
    wait_until(lambda: get_states() == [("healthy", "disarmed"), ("hung", "disarmed")])
    assert sorted(ontick.stop()) == ["healthy", "hung"]


def test_lost_robot_is_dismissed_by_name_and_any_other_fails_the_controllers_exit(harness):
    controller = harness.serve()
    for name in ("checked", "unchecked"):
        join_running_peer(harness, name)
    wait_until(lambda: get_states() == [("checked", "lost"), ("unchecked", "lost")], timeout_s=5)
    with pytest.raises(BadInput, match="dismiss needs the name"):
        ontick.stop(dismiss=True)
    assert run_cli_json("stop", "checked", "--dismiss") == {"stopped": [], "dismissed": ["checked"]}
    assert get_states() == [("unchecked", "lost")]
    controller.terminate()
    assert controller.wait() == 1
    assert "NOT acknowledged by 'unchecked'" in controller.stderr.read()


def test_bye_counts_as_a_stop_only_if_it_reports_a_stopped_state(harness):
    harness.serve()
    for name, state in (("stopped", GuardState.DISARMED), ("stuck", GuardState.RUNNING)):
        peer = join_running_peer(harness, name)
        peer.send(MessageType.BYE, protocol.encode_reason(), flags=state)
        peer.receive(MessageType.BYE)
    assert get_states() == [("stuck", "lost")]


def test_acknowledgement_that_reports_a_moving_state_fails_the_stop(harness):
    harness.serve()
    peer = join_running_peer(harness, "stuck")

    def acknowledge_stop():
        peer.send(
            MessageType.ACK,
            protocol.encode_reason(),
            flags=GuardState.RUNNING,
            time_ns=peer.receive(MessageType.STOP).time_ns,
        )

    thread = threading.Thread(target=acknowledge_stop)
    thread.start()
    harness.callback(thread.join)
    with pytest.raises(OntickError, match="'stuck' refused to stop: it is still running"):
        ontick.stop()
