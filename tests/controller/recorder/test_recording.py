import json
import os
import re
import signal
import struct
import subprocess
import time
from pathlib import Path

import pytest
from mcap.reader import make_reader

import ontick
from ontick import BadInput, Command
from ontick.core.recording.reader import Recording
from ontick.core.recording.schema import Event, Tick
from ontick.core.transport import protocol
from tests.support.fake_robots import CountingRobot
from tests.support.harness import ONTICK_COMMAND, arm_robot, run_cli, run_cli_json, wait_for_robot_status
from tests.support.policies import write_linear_policy
from tests.support.training import SHORT_TRAINING_CONFIG
from tests.support.waiting import wait_until


@pytest.fixture(scope="module")
def recording_path(delayed_run, tmp_path_factory):
    path = tmp_path_factory.mktemp("recorded") / "run.mcap"
    conditions = {"delay_s": 0.07, "noise_std": 0.1, "limits": {"torque": {"high": 0.5}}}
    ontick.run(delayed_run / "policy.onnx", clock="lockstep", episodes=2, record=path, **conditions)
    return path


def read_ticks(path):
    return [record for record in Recording(path) if isinstance(record.content, Tick)]


def get_writer_pid(controller):
    return int(Path(f"/proc/{controller.pid}/task/{controller.pid}/children").read_text())


def test_standard_reader_finds_named_signals_that_their_schema_describes(recording_path):
    with recording_path.open("rb") as file:
        messages = list(make_reader(file).iter_messages(topics=["/robots/sim"]))
    schema, channel, message = messages[5]
    assert (schema.encoding, channel.message_encoding) == ("jsonschema", "json")
    tick = json.loads(message.data)
    properties = json.loads(schema.data)["properties"]
    assert abs(message.log_time / 1e9 - time.time()) < 3600
    assert tick["delay_s"] == 0.07
    for name in ("observation", "noisy_observation", "policy_action", "sent_action"):
        assert tick[name].keys() == properties[name]["properties"].keys()
    assert tick["observation"]["angle_cos"] != tick["noisy_observation"]["angle_cos"]
    assert tick["sent_action"]["torque"] == min(tick["policy_action"]["torque"], 0.5)


def test_replay_through_the_same_policy_finds_no_difference(recording_path):
    result = run_cli_json("replay", recording_path)
    assert (result["ticks"], result["max_error"], result["complete"]) == (400, 0, True)


def test_replay_through_another_policy_reports_where_it_differs(recording_path, tmp_path):
    other_policy = ontick.train("pendulum", out=tmp_path, **SHORT_TRAINING_CONFIG).policy
    process = run_cli("replay", recording_path, "--policy", other_policy, "--json")
    result = json.loads(process.stdout)
    assert process.returncode == 1
    assert result["differing_ticks"] > 20
    difference = result["first_differences"][0]
    assert (difference["robot"], difference["channel"]) == ("sim", "torque")
    assert difference["recorded"] != difference["replayed"]


def test_recording_is_never_overwritten(recording_path, delayed_run):
    original_content = recording_path.read_bytes()
    with pytest.raises(BadInput, match="already exists"):
        ontick.run(delayed_run / "policy.onnx", record=recording_path)
    assert recording_path.read_bytes() == original_content


def test_recording_truncated_anywhere_gives_every_complete_chunk(recording_path, tmp_path):
    data = recording_path.read_bytes()
    all_ticks = read_ticks(recording_path)
    with recording_path.open("rb") as file:
        chunks = make_reader(file).get_summary().chunk_indexes
    for length in (*range(2000, len(data), len(data) // 40), len(data) - 1):
        (tmp_path / "truncated.mcap").write_bytes(data[:length])
        complete_chunks = [
            chunk for chunk in chunks if chunk.chunk_start_offset + chunk.chunk_length <= length
        ]
        end_ns = max((chunk.message_end_time for chunk in complete_chunks), default=0)
        assert read_ticks(tmp_path / "truncated.mcap") == [
            record for record in all_ticks if record.time_ns <= end_ns
        ]
    assert len(read_ticks(tmp_path / "truncated.mcap")) >= 400


def test_damage_in_the_middle_is_an_error_and_not_an_early_end(recording_path, tmp_path):
    data = bytearray(recording_path.read_bytes())
    data[-6000] ^= 0xFF
    (tmp_path / "damaged.mcap").write_bytes(data)
    with pytest.raises(BadInput, match="damaged"):
        read_ticks(tmp_path / "damaged.mcap")


@pytest.mark.realtime
def test_setpoints_swaps_and_faults_are_recorded_and_replay_follows_them(harness, tmp_path):
    commands = (Command("vx", "m/s", -1, 1),)
    recording_path = tmp_path / "log.mcap"
    first_policy, second_policy = (
        write_linear_policy(tmp_path / f"{gain}.onnx", [[gain], [1]], commands=commands) for gain in (1, 2)
    )
    controller = harness.serve(first_policy, "--record", recording_path, "--blend-s", "0.1")
    robot = arm_robot(harness.connect())
    ontick.command({"vx": 0.5})
    ontick.swap(second_policy)
    robot.wait_for_actions(10)
    robot.create_observation = lambda _: [float("nan")]
    wait_until(lambda: wait_for_robot_status().state == "faulted")
    controller.terminate()
    controller.wait()
    second_policy.unlink()
    events = [
        (record.content.event, record.content.detail)
        for record in Recording(recording_path)
        if isinstance(record.content, Event)
    ]
    assert {("arm", ""), ("policy", str(second_policy)), ("faulted", "observation not finite")} <= set(events)
    assert {"vx": 0.5} in [record.content.command for record in read_ticks(recording_path)]
    assert read_ticks(recording_path)[-1].content.observation == {"count": None}
    result = ontick.replay(recording_path)
    assert result.ticks > 3
    assert result.blended_ticks
    assert not result.differing_ticks


@pytest.mark.realtime
def test_observations_that_get_no_answer_are_recorded(harness, tmp_path):
    controller = harness.serve(None, "--clock", "robot", "--record", tmp_path / "log.mcap")
    peer = harness.open_raw_client()
    peer.open_session()
    controller.send_signal(signal.SIGSTOP)
    for sequence in range(10):
        peer.send(
            protocol.MessageType.OBSERVATION,
            struct.pack("<f", sequence),
            flags=protocol.GuardState.RUNNING,
            sequence=sequence,
        )
    peer.send(protocol.MessageType.BYE, protocol.encode_reason())
    controller.send_signal(signal.SIGCONT)
    peer.receive(protocol.MessageType.BYE)
    controller.terminate()
    controller.wait()
    observations = [
        (record.content.sequence, record.content.observation) for record in read_ticks(tmp_path / "log.mcap")
    ]
    assert observations == [(sequence, {"count": sequence}) for sequence in range(10)]


@pytest.mark.realtime
def test_all_but_the_last_second_survives_killing_controller_and_writer(harness, tmp_path):
    controller = harness.serve(None, "--record", tmp_path / "log.mcap")
    robot = arm_robot(harness.connect())
    robot.wait_for_actions(75)
    writer_pid = get_writer_pid(controller)
    read_count = len(robot.reads)
    os.kill(writer_pid, signal.SIGKILL)
    controller.kill()
    assert read_ticks(tmp_path / "log.mcap")[-1].content.observation["count"] >= read_count - 50
    assert not ontick.replay(tmp_path / "log.mcap").complete


class WideRobot(CountingRobot):
    observations = tuple(ontick.Channel(f"c{index}", "1") for index in range(2000))

    def __init__(self):
        super().__init__()
        self.create_observation = lambda count: [count] * 2000


@pytest.mark.realtime
def test_stalled_disk_drops_and_counts_records_while_the_robot_keeps_running(harness, tmp_path):
    policy = write_linear_policy(
        tmp_path / "wide.onnx", [[1]] + [[0]] * 1999, WideRobot.observations, rate_hz=400
    )
    controller = harness.serve(policy, "--record", tmp_path / "log.mcap")
    writer_pid = get_writer_pid(controller)
    os.kill(writer_pid, signal.SIGSTOP)
    try:
        robot = arm_robot(harness.connect(WideRobot()))
        wait_until(lambda: ontick.status().dropped_records)
        assert robot.wait_for_actions()
        assert len(robot.stops) == 1
    finally:
        os.kill(writer_pid, signal.SIGCONT)
    controller.terminate()
    dropped_count = json.loads(controller.stdout.read())["dropped_records"]
    drop_details = [
        record.content.detail
        for record in Recording(tmp_path / "log.mcap")
        if getattr(record.content, "event", "") == "dropped"
    ]
    assert sum(int(detail.split()[0]) for detail in drop_details) == dropped_count > 0


@pytest.mark.realtime
def test_full_disk_ends_the_recording_but_not_the_run(harness, tmp_path):
    controller = harness.serve(None, "--record", tmp_path / "log.mcap", prefix=["prlimit", "--fsize=8000"])
    robot = arm_robot(harness.connect())
    wait_until(lambda: ontick.status().dropped_records)
    assert robot.wait_for_actions()
    assert len(robot.stops) == 1
    assert controller.poll() is None
    assert read_ticks(tmp_path / "log.mcap")
    controller.terminate()
    assert controller.wait() == 1
    assert re.search(r"error: the recording \S+ is incomplete.*File too large", controller.stderr.read())


@pytest.mark.realtime
def test_disk_that_is_full_at_the_start_is_an_error_and_leaves_no_file(delayed_run, tmp_path):
    command = [
        "prlimit",
        "--fsize=0",
        *ONTICK_COMMAND,
        "run",
        delayed_run / "policy.onnx",
        "--clock",
        "lockstep",
    ]
    result = subprocess.run([*command, "--record", tmp_path / "log.mcap"], capture_output=True, text=True)
    assert result.returncode == 1
    assert result.stderr == f"error: cannot write the recording {tmp_path / 'log.mcap'}: File too large\n"
    assert not (tmp_path / "log.mcap").exists()


@pytest.mark.realtime
def test_replay_of_a_recording_without_actions_is_an_error(harness, tmp_path):
    controller = harness.serve(None, "--record", tmp_path / "log.mcap")
    harness.connect()
    wait_for_robot_status()
    controller.terminate()
    controller.wait()
    with pytest.raises(BadInput, match="no ticks to compare: it is empty"):
        ontick.replay(tmp_path / "log.mcap")
