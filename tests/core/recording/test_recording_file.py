"""A recording is read by other tools, survives truncation, and never hides damage."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest
from mcap.reader import make_reader

from ontick import BadInput, Channel
from ontick.core.pipeline.injection import Injection
from ontick.core.policy.contract import Interface
from ontick.core.recording.reader import Recording
from ontick.core.recording.schema import Event, Setup, Tick
from ontick.core.recording.writer import RecordingWriter
from tests.support.fake_robots import COUNT_CHANNELS, ECHO_CHANNELS

MCAP_CLIENT = Path(__file__).parent / "mcap_client"
CHUNK_COUNT = 3
TICKS_PER_CHUNK = 2
SETUP = Setup(Interface(observations=COUNT_CHANNELS, actions=ECHO_CHANNELS), 50, "controller", Injection())


@pytest.fixture
def recording(tmp_path):
    """The path of a finished recording, and the file's size after each flush."""
    path = tmp_path / "run.mcap"
    flushed_sizes = []
    with path.open("wb") as file:
        writer = RecordingWriter(file, SETUP)
        writer.write_event(0, Event("joined", robot="cart"))
        for sequence in range(CHUNK_COUNT * TICKS_PER_CHUNK):
            tick = Tick(
                session="1",
                episode=1,
                sequence=sequence,
                robot_time_s=0,
                latency_s=0,
                observation={"count": sequence},
            )
            writer.write_tick(sequence, "cart", tick)
            if (sequence + 1) % TICKS_PER_CHUNK == 0:
                writer.flush()
                flushed_sizes.append(file.tell())
        writer.write_footer()
    return path, flushed_sizes


def count_ticks(path, content):
    path.write_bytes(content)
    return sum(isinstance(record.content, Tick) for record in Recording(path))


def flip_bit(content, index):
    damaged = bytearray(content)
    damaged[index] ^= 1 << index % 8
    return damaged


@pytest.mark.skipif(
    not (shutil.which("node") and (MCAP_CLIENT / "node_modules").exists()), reason="needs Node.js"
)
def test_typescript_reader_reads_every_message(recording):
    output = subprocess.check_output(["node", MCAP_CLIENT / "count_messages.js", recording[0]])
    assert json.loads(output) == {"/events": 1, "/robots/cart": CHUNK_COUNT * TICKS_PER_CHUNK}


def test_flipped_bit_in_any_byte_of_a_finished_file_is_reported(recording):
    path, _ = recording
    content = path.read_bytes()
    for index in range(len(content)):
        with pytest.raises(BadInput, match=r"damaged|recording format"):
            count_ticks(path, flip_bit(content, index))


def test_flipped_bit_in_an_unfinished_file_never_shortens_it_silently(recording):
    path, flushed_sizes = recording
    content = path.read_bytes()[: flushed_sizes[-1]]
    for index in range(flushed_sizes[0], len(content)):
        try:
            tick_count = count_ticks(path, flip_bit(content, index))
        except BadInput:
            continue
        assert tick_count == CHUNK_COUNT * TICKS_PER_CHUNK, index


def test_file_truncated_at_any_byte_gives_all_that_was_flushed(recording):
    path, flushed_sizes = recording
    content = path.read_bytes()
    for size in range(flushed_sizes[0], len(content), 3):
        flushed_chunk_count = sum(flushed_size <= size for flushed_size in flushed_sizes)
        assert count_ticks(path, content[:size]) >= flushed_chunk_count * TICKS_PER_CHUNK


def test_schema_of_each_robot_lists_its_own_spare_observation_channels(tmp_path):
    path = tmp_path / "run.mcap"
    channels_by_robot = {"cart": COUNT_CHANNELS, "arm": (Channel("temperature", "K"), *COUNT_CHANNELS)}
    with path.open("wb") as file:
        writer = RecordingWriter(file, SETUP)
        for robot, channels in channels_by_robot.items():
            writer.write_event(0, Event("joined", robot=robot, observations=channels))
            observation = {channel.name: 0 for channel in channels}
            tick = Tick(
                session="1", episode=1, sequence=0, robot_time_s=0, latency_s=0, observation=observation
            )
            writer.write_tick(1, robot, tick)
        writer.write_footer()
    with path.open("rb") as file:
        messages = make_reader(file).iter_messages()
        fields = {channel.topic: json.loads(schema.data)["properties"] for schema, channel, _ in messages}
    assert list(fields["/robots/arm"]["observation"]["properties"]) == ["temperature", "count"]
    assert list(fields["/robots/arm"]["noisy_observation"]["properties"]) == ["count"]
    assert list(fields["/robots/cart"]["observation"]["properties"]) == ["count"]
