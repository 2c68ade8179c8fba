import os
import signal
import socket
import stat
import subprocess
import threading
import time
from pathlib import Path

import numpy as np
import pytest

import ontick
from ontick import BadInput, Channel, OntickError
from ontick.controller.admin.client import AdminClient
from ontick.controller.admin.messages import Arm
from ontick.core.transport import protocol
from ontick.core.transport.keys import ConnectionConfig
from ontick.core.transport.protocol import MessageType
from tests.support import fault_injection
from tests.support.fake_robots import CountingRobot
from tests.support.harness import ONTICK_COMMAND, arm_robot, run_cli, run_cli_json, wait_for_robot_status
from tests.support.policies import write_linear_policy
from tests.support.waiting import wait_until

pytestmark = pytest.mark.realtime
MAX_STOP_TIME_S = fault_injection.TIMEOUT_S + 0.5
"""Allows for a loaded machine. Without the watchdog, the session's timeout stops the robot 1 s later."""


@pytest.mark.parametrize("clock", ["controller", "robot"])
@pytest.mark.usefixtures("each_transport")
def test_robot_may_start_first_and_moves_only_between_arm_and_stop(harness, clock):
    robot = harness.connect(stop="damp")
    harness.serve(None, "--clock", clock)
    wait_until(lambda: len(robot.reads) > 5)
    assert not robot.applied
    assert wait_for_robot_status().state == "disarmed"
    assert run_cli_json("arm") == {"armed": "robot"}
    robot.wait_for_actions()
    (status,) = run_cli_json("status")["robots"]
    assert status["state"] == "running"
    assert status["rate_hz"] > 0
    assert status["latency_p50_s"] > 0
    assert run_cli_json("stop") == {"stopped": ["robot"]}
    time.sleep(0.1)
    assert robot.stops[-1][1] == "damp"
    assert robot.stops[-1][0] > robot.applied[-1][0]
    assert not robot.find_invalid_actions(1)


def test_channels_are_matched_by_name_not_by_order(harness, tmp_path):
    class ReorderedRobot(CountingRobot):
        observations = (Channel("spare", "V"), Channel("b", "N"), Channel("a", "N"))
        actions = (Channel("y", "N", -99, 99), Channel("x", "N", -99, 99))

    channels = ReorderedRobot.observations[:0:-1], ReorderedRobot.actions[::-1]
    harness.serve(write_linear_policy(tmp_path / "p.onnx", [[1, 0], [0, 10]], *channels))
    robot = ReorderedRobot()
    robot.create_observation = lambda _: [9, 2, 1]
    assert arm_robot(harness.connect(robot)).applied[0][1:] == (20, 1)


def test_injected_delay_delays_each_action(harness):
    harness.serve(None, "--delay-s", "0.05")
    robot = arm_robot(harness.connect(max_delay_s=0.05))
    assert min(apply_time_s - robot.reads[int(count)] for apply_time_s, count in robot.applied) >= 0.05


@pytest.mark.parametrize(
    ("flags", "contract", "settings", "message"),
    [
        (["--clock", "lockstep"], {}, {}, "lockstep"),
        (["--draw-commands"], {}, {}, "for simulators"),
        (["--rate-hz", "100"], {}, {}, "allows 50 Hz"),
        (["--delay-s", "0.01"], {}, {}, "allows 0 s"),
        (["--rate-hz", "100"], {"counts_ticks": True}, {"rate_hz": 100}, "counts in ticks"),
    ],
)
def test_physical_robot_and_controller_reject_unsafe_session_parameters(
    harness, tmp_path, flags, contract, settings, message
):
    harness.serve(write_linear_policy(tmp_path / "p.onnx", **contract), *flags)
    robot = harness.connect(**settings)
    (error,) = wait_until(lambda: harness.errors)
    assert isinstance(error, BadInput)
    assert message in str(error)
    assert not robot.applied


@pytest.mark.parametrize("fault", ["kill", "freeze", "restart"])
@pytest.mark.usefixtures("each_transport")
def test_robot_stops_and_stays_stopped_when_the_controller_fails(harness, fault):
    robot, stop_times_s = fault_injection.run_process_trials(harness, fault, 3)
    assert len(stop_times_s) == 3
    assert max(stop_times_s) < MAX_STOP_TIME_S
    assert not robot.find_invalid_actions(1)
    assert wait_for_robot_status().last_fault in ("peer lost", "action late")


@pytest.mark.skipif(os.geteuid() != 0, reason="making network namespaces needs root")
def test_robot_stops_when_the_network_is_partitioned():
    stop_times_s, invalid_actions = fault_injection.run_partition_trials_in_namespaces(2)
    assert len(stop_times_s) == 2
    assert max(stop_times_s) < MAX_STOP_TIME_S
    assert not invalid_actions


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.usefixtures("each_transport")
def test_signal_stops_the_robots_before_the_controller_ends(harness, signal_number):
    controller = harness.serve()
    robot = arm_robot(harness.connect(timeout_s=60))
    controller.send_signal(signal_number)
    assert controller.wait() == 0
    assert robot.stops[-1][0] > robot.applied[-1][0]


@pytest.mark.parametrize(
    ("observation", "fault"),
    [
        ([-1], "action not finite"),
        ([np.nan], "observation not finite"),
        ([99], "observation out of range"),
        (None, "observation late"),
    ],
)
def test_fault_stops_the_robot_and_shows_in_status(harness, tmp_path, observation, fault):
    harness.serve(write_linear_policy(tmp_path / "p.onnx", activation="Sqrt"))
    robot = CountingRobot()
    robot.create_observation = lambda _: [4]
    arm_robot(harness.connect(robot, timeout_s=0.4, safe_range={"count": [-5, 5]}))
    robot.create_observation = lambda _: observation
    wait_until(lambda: len(robot.stops) == 2)
    robot.create_observation = lambda _: [4]
    wait_until(lambda: wait_for_robot_status().state == "faulted")
    assert wait_for_robot_status().last_fault == fault
    assert {action for _, action in robot.applied} == {2}
    read_count = len(robot.reads)
    wait_until(lambda: len(robot.reads) > read_count + 2)
    arm_robot(robot)


@pytest.mark.usefixtures("each_transport")
def test_exception_in_the_users_code_stops_the_robot(harness):
    harness.serve()
    robot = arm_robot(harness.connect())
    robot.create_observation = lambda _: 1 / 0
    assert isinstance(wait_until(lambda: harness.errors)[0], ZeroDivisionError)
    assert robot.stops[-1][0] > robot.applied[-1][0]


@pytest.mark.usefixtures("each_transport")
def test_stop_that_is_not_acknowledged_is_an_error(harness):
    harness.serve(None, "--rate-hz", "1")
    harness.open_raw_client().open_session("unresponsive")
    process = run_cli("stop")
    assert (process.returncode, process.stderr) == (
        1,
        "error: the stop was NOT acknowledged by 'unresponsive'\n",
    )


def test_stop_without_a_controller_is_an_error():
    with pytest.raises(OntickError, match="NO robot has acknowledged"):
        ontick.stop()


def test_arm_needs_one_robot_and_moves_only_that_one(harness):
    harness.serve()
    left = harness.connect(name="left")
    right = harness.connect(name="right")
    wait_for_robot_status("right")
    arm_robot(left, "left")
    with pytest.raises(BadInput, match="an arm is for one robot"):
        ontick.arm()
    assert not right.applied


def test_command_that_waited_in_a_frozen_controller_has_expired(harness):
    controller = harness.serve()
    robot = harness.connect()
    admin = AdminClient(ConnectionConfig())
    harness.callback(admin.close)
    session = int(wait_for_robot_status().session, 16)
    admin.get_status()
    controller.send_signal(signal.SIGSTOP)
    threading.Timer(0.7, controller.send_signal, [signal.SIGCONT]).start()
    with pytest.raises(OntickError, match="expired"):
        admin.send_request(Arm(session, 0), 5)
    with pytest.raises(OntickError, match="restarted or moved"):
        admin.send_request(Arm(session + 1, 0), 5)
    assert not robot.applied


@pytest.mark.parametrize("clock", ["controller", "lockstep"])
def test_simulator_starts_by_itself_but_stays_stopped_after_a_stop_command(harness, delayed_run, clock):
    controller = harness.serve(delayed_run / "policy.onnx", "--clock", clock)
    harness.start(*ONTICK_COMMAND, "sim", "pendulum", "--name", "sim")
    wait_until(lambda: wait_for_robot_status("sim").state == "running")
    ontick.stop()
    time.sleep(0.3)
    assert wait_for_robot_status("sim").state == "disarmed"
    ontick.arm()
    wait_until(lambda: wait_for_robot_status("sim").state == "running")
    controller.terminate()
    controller.wait()
    harness.serve(delayed_run / "policy.onnx")
    wait_until(lambda: wait_for_robot_status("sim").state == "running")


@pytest.mark.usefixtures("each_transport")
def test_sockets_are_accessible_only_to_their_owner(harness, runtime_dir):
    harness.serve(umask=0)
    modes = {
        path.name: stat.S_IMODE(path.stat().st_mode)
        for path in Path(runtime_dir).iterdir()
        if path.is_socket()
    }
    assert modes == {"controller": 0o600, "controller.admin": 0o600}


def test_runtime_directory_that_others_can_open_is_rejected(runtime_dir):
    Path(runtime_dir).chmod(0o755)
    with pytest.raises(BadInput, match="only its owner"):
        ontick.status()


@pytest.mark.usefixtures("each_transport")
def test_endpoint_that_is_in_use_is_rejected_and_not_modified(harness, runtime_dir):
    harness.serve()
    file_path = Path(runtime_dir, "notes")
    other_server = harness.enter_context(socket.create_server(("127.0.0.1", 0)))
    file_path.write_text("keep")
    errors_by_endpoint = {
        None: "in use",
        f"unix://{runtime_dir}/controller": "in use",
        f"ipc://{file_path}": "not a socket",
        f"unix://{file_path}": "not a socket",
        "unix://@abstract": "neither",
        f"tcp://127.0.0.1:{other_server.getsockname()[1]}": "already in use",
        f"ipc://{file_path}{'x' * 100}": "past the limit",
        "ipc://@abstract": "neither",
    }
    for endpoint, message in errors_by_endpoint.items():
        with pytest.raises(BadInput, match=message):
            ontick.serve(harness.echo_policy, endpoint=endpoint, record=harness.directory / "new.mcap")
    assert file_path.read_text() == "keep"
    assert not (harness.directory / "new.mcap").exists()
    assert ontick.status().robots == []


@pytest.mark.usefixtures("each_transport")
def test_robot_of_another_wire_version_receives_the_reason(harness):
    harness.serve()
    peer = harness.open_raw_client()
    peer.send_frames([b"\2" + protocol.encode_message(MessageType.HELLO, 7)[1:]])
    assert b"wire version 2" in peer.receive(MessageType.BYE).payload


def test_blocked_terminal_does_not_stop_the_ticks(harness):
    harness.serve()  # nothing reads its standard error from here on
    robot = arm_robot(harness.connect())
    for _ in range(30):
        peer = harness.open_raw_client()
        for _ in range(30):
            peer.open_session("x" * 128)
            peer.session += 1
    assert robot.wait_for_actions()


@pytest.mark.skipif(os.geteuid() != 0, reason="real-time priority needs root")
def test_real_time_settings_apply_to_the_process(harness):
    pid = harness.serve(None, "--priority", "10", "--cpus", "[0]", "--lock-memory").pid
    assert (os.sched_getscheduler(pid), os.sched_getaffinity(pid)) == (os.SCHED_FIFO, {0})
    assert "VmLck:\t       0 kB" not in Path(f"/proc/{pid}/status").read_text()
    assert arm_robot(harness.connect()).applied


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--priority", "10"], "CAP_SYS_NICE"),
        (["--lock-memory"], "CAP_IPC_LOCK"),
        (["--cpus", "[4000]"], "CPU 4000"),
    ],
)
def test_denied_real_time_setting_names_what_is_missing(harness, flags, message):
    privilege_prefix = ["setpriv", "--bounding-set=-sys_nice,-ipc_lock"] * (os.geteuid() == 0)
    limit_prefix = ["prlimit", "--rtprio=0", "--memlock=0", *privilege_prefix]
    process = harness.start(
        *limit_prefix, *ONTICK_COMMAND, "serve", harness.echo_policy, *flags, stderr=subprocess.PIPE
    )
    assert message in process.stderr.read()
    assert process.wait() != 0
