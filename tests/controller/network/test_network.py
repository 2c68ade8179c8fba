import os
import random
import signal
import struct
import subprocess
import sys
import threading

import msgspec
import pytest
import zmq
import zmq.utils.monitor

import ontick
from ontick import BadInput, OntickError
from ontick.controller.admin.messages import Reply, Stop
from ontick.core.transport import protocol
from ontick.core.transport.protocol import MessageType
from tests.support import fault_injection
from tests.support.harness import (
    arm_robot,
    find_free_port,
    run_cli_json,
    wait_for_robot_status,
)
from tests.support.waiting import wait_until

pytestmark = pytest.mark.realtime


@pytest.fixture
def get_key_options(harness, tmp_path):
    """Start a controller with CURVE. Return a function from a key's path to its connection options."""
    endpoint = f"tcp://127.0.0.1:{find_free_port()}"
    run_cli_json("keys", tmp_path / "keys", "--robot", "left", "--robot", "right", "--admin", "lab")
    ontick.keys(tmp_path / "other", robots=["left"])
    harness.serve(None, "--endpoint", endpoint, "--keys", tmp_path / "keys")
    common_options = {"endpoint": endpoint, "controller_key": str(tmp_path / "keys/controller.key")}
    return lambda name: common_options | {"key": str(tmp_path / f"{name}.key_secret")}


def test_endpoint_beyond_loopback_needs_keys(harness):
    with pytest.raises(BadInput, match="needs --keys"):
        ontick.serve(harness.echo_policy, endpoint="tcp://0.0.0.0:5555")


def test_admin_key_arms_a_robot_over_curve(harness, get_key_options):
    robot = harness.connect(name="left", **get_key_options("keys/robots/left"))
    arm_robot(robot, "left", **get_key_options("keys/admins/lab"))
    assert ontick.stop(endpoint=get_key_options("any")["endpoint"]) == ["left"]  # the owner needs no key


def test_robots_key_cannot_arm_swap_or_impersonate_another_robot(harness, get_key_options):
    admin_options = get_key_options("keys/admins/lab")
    other_robot_options = get_key_options("keys/robots/right")
    robot = arm_robot(
        harness.connect(name="left", **get_key_options("keys/robots/left")), "left", **admin_options
    )
    for send_command in (
        ontick.arm,
        ontick.stop,
        lambda **connection_options: ontick.swap(harness.echo_policy, **connection_options),
    ):
        with pytest.raises(OntickError, match="need the owner's socket or an admin key"):
            send_command(**other_robot_options)
    peer = harness.open_raw_client(
        session=int(wait_for_robot_status("left", **admin_options).session, 16), **other_robot_options
    )
    peer.send(MessageType.BYE, protocol.encode_reason())
    assert b"with the key of robots/right" in peer.open_session("left").payload
    assert robot.wait_for_actions()
    assert len(robot.stops) == 1


@pytest.mark.parametrize("has_key", [True, False], ids=["unknown-key", "no-key"])
def test_client_without_a_known_key_cannot_connect(harness, get_key_options, has_key):
    connection_options = get_key_options("other/robots/left")
    if not has_key:
        connection_options = {"endpoint": connection_options["endpoint"]}
    with pytest.raises(TimeoutError):
        harness.open_raw_client(**connection_options).open_session("left")
    assert ontick.status(endpoint=connection_options["endpoint"]).robots == []


def test_open_loopback_port_takes_robots_but_no_admin_commands(harness):
    endpoint = f"tcp://127.0.0.1:{find_free_port()}"
    harness.serve(None, "--endpoint", endpoint)
    robot = arm_robot(harness.connect(endpoint=endpoint), endpoint=endpoint)
    peer = harness.open_raw_client(endpoint=endpoint)
    peer.send(MessageType.ADMIN, msgspec.msgpack.encode(Stop(None)))
    assert "admin key" in msgspec.msgpack.decode(peer.receive(MessageType.ADMIN).payload, type=Reply).error
    assert robot.wait_for_actions()


def test_controllers_on_the_same_port_each_get_only_their_own_commands(harness):
    port = find_free_port()
    first_endpoint, second_endpoint = (f"tcp://127.0.0.{host}:{port}" for host in (1, 2))
    harness.serve(None, "--endpoint", first_endpoint)
    robot = harness.connect(endpoint=first_endpoint)
    wait_for_robot_status(endpoint=first_endpoint)
    with pytest.raises(OntickError, match="no answer from a controller"):
        ontick.arm(endpoint=second_endpoint)
    assert not robot.applied
    arm_robot(robot, endpoint=f"tcp://localhost:{port}")
    harness.serve(None, "--endpoint", second_endpoint)
    with pytest.raises(OntickError, match="no robot is connected"):
        ontick.stop(endpoint=second_endpoint)
    assert robot.wait_for_actions()


@pytest.mark.skipif(os.geteuid() != 0, reason="making network namespaces needs root")
def test_controller_on_all_interfaces_is_addressed_only_by_its_own_machines_addresses(harness, tmp_path):
    code = """
import ontick
for host in ("10.0.0.1", "127.0.0.1", "10.0.0.2"):
    try:
        print(ontick.status(endpoint=f"tcp://{host}:5555").robots)
    except ontick.BadInput as error:
        print(error)
"""
    ontick.keys(tmp_path, robots=["robot"])
    with fault_injection.create_namespaces() as (namespace, _):
        prefix = ["ip", "netns", "exec", namespace]
        harness.serve(None, "--endpoint", "tcp://*:5555", "--keys", tmp_path, prefix=prefix)
        lines = subprocess.check_output([*prefix, sys.executable, "-c", code], text=True).splitlines()
    assert lines[:2] == ["[]", "[]"]
    assert lines[2].startswith("tcp://10.0.0.2:5555 is beyond this machine")


def generate_invalid_frames(count, session):
    rng = random.Random(0)
    for index in range(count):
        frame = protocol.encode_message(
            rng.choice(list(MessageType)),
            session,
            rng.choice(
                [struct.pack("<f", rng.gauss(0, 1e9)), rng.randbytes(4), rng.randbytes(rng.randrange(60))]
            ),
            flags=rng.choice([3, rng.getrandbits(16)]),
            episode=rng.getrandbits(32),
            sequence=rng.getrandbits(rng.choice([4, 12, 47, 64])),
            time_ns=rng.getrandbits(63),
        )
        if index % 25_000 == 24_999:
            yield frame + bytes(protocol.MAX_MESSAGE_BYTES)
        else:
            yield rng.choice([frame, frame[: rng.randrange(len(frame))], rng.randbytes(rng.randrange(80))])


@pytest.mark.parametrize("clock", ["controller", "robot"])
def test_100000_bad_messages_neither_crash_the_controller_nor_stop_a_healthy_robot(harness, clock):
    controller = harness.serve(None, "--clock", clock)
    threading.Thread(target=controller.stderr.read, daemon=True).start()
    robot = arm_robot(harness.connect())
    peer = harness.open_raw_client()
    monitor = peer.transport.socket.get_monitor_socket(zmq.EVENT_DISCONNECTED)
    peer.open_session()
    peer.transport.socket.send_multipart([b"two", b"frames"])
    assert peer.send_frames(generate_invalid_frames(100_000, peer.session), timeout_s=20) == 100_000
    assert robot.wait_for_actions()
    assert len(robot.stops) == 1
    assert controller.poll() is None
    assert monitor.poll(0), "the flooding peer was never disconnected"
    peer.transport.socket.disable_monitor()
    monitor.close()


@pytest.mark.usefixtures("each_transport")
def test_only_the_newest_observation_is_answered(harness):
    controller = harness.serve(None, "--clock", "robot")
    peer = harness.open_raw_client()
    peer.open_session()
    controller.send_signal(signal.SIGSTOP)
    for sequence in range(20):
        peer.send(
            MessageType.OBSERVATION,
            struct.pack("<f", sequence),
            flags=protocol.GuardState.RUNNING,
            sequence=sequence,
        )
    threading.Timer(0.2, controller.send_signal, [signal.SIGCONT]).start()
    actions = [peer.receive(MessageType.ACTION)]
    while actions[-1].sequence < 19:
        actions.append(peer.receive(MessageType.ACTION))
    assert len(actions) < 20
    assert actions[-1].payload == struct.pack("<f", 19)


@pytest.mark.usefixtures("each_transport")
def test_valid_observations_far_above_the_rate_are_a_flood_too(harness):
    harness.serve(None, "--clock", "robot")
    peer = harness.open_raw_client()
    peer.open_session()
    peer.send_frames(
        protocol.encode_message(MessageType.OBSERVATION, peer.session, bytes(4), sequence=sequence)
        for sequence in range(1000)
    )
    assert wait_until(lambda: not ontick.status().robots, timeout_s=0.9)


def test_bad_messages_on_a_unix_socket_disconnect_only_their_sender(harness, runtime_dir):
    harness.endpoint = f"unix://{runtime_dir}/controller"
    controller = harness.serve()
    threading.Thread(target=controller.stderr.read, daemon=True).start()
    robot = arm_robot(harness.connect())
    peer = harness.open_raw_client()
    peer.open_session()
    frames = [bytes(protocol.MAX_MESSAGE_BYTES + 9), *generate_invalid_frames(3000, peer.session), b""]
    assert peer.send_frames(frames, timeout_s=20) == len(frames)
    assert robot.wait_for_actions()
    assert len(robot.stops) == 1
    wait_until(lambda: [robot.name for robot in ontick.status().robots if robot.state != "lost"] == ["robot"])


def test_unix_socket_takes_no_keys_and_names_a_controller_on_the_other_transport(
    harness, runtime_dir, tmp_path
):
    endpoint = f"unix://{runtime_dir}/controller"
    with pytest.raises(BadInput, match="takes no keys"):
        ontick.serve(harness.echo_policy, endpoint=endpoint, keys=str(tmp_path))
    harness.serve()
    harness.connect(endpoint=endpoint)
    assert "its controller may be on ipc://" in str(wait_until(lambda: harness.errors)[0])
