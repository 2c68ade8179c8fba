"""`margin --recording`, on recordings whose timing is known."""

import itertools

import msgspec
import pytest
from mcap.writer import Writer

import ontick
from ontick import BadInput
from ontick.core.pipeline.injection import Injection
from ontick.core.policy.contract import Interface
from ontick.core.recording.schema import EVENTS_TOPIC, FORMAT_VERSION, ROBOT_TOPIC_PREFIX, Event, Setup, Tick
from tests.analysis import plants
from tests.support.policies import write_linear_policy

TASK = plants.SHORT_ECHO


def write_recording(path, intervals_s, latency_s=0.001, tick_count=200, fault=None, apply_stride=None):
    """A robot under a controller that is configured for 50 Hz. It reads at `intervals_s`, cyclically.

    With `apply_stride`, it reports that it applied only one in that many actions.
    """
    interface = Interface(observations=TASK.observations, actions=TASK.actions)
    setup = msgspec.json.encode(Setup(interface, 50, "robot", Injection())).decode()
    times_s = itertools.accumulate(itertools.islice(itertools.cycle(intervals_s), tick_count))
    with path.open("wb") as file:
        writer = Writer(file, chunk_size=4096)
        writer.start()
        writer.add_metadata("ontick", {"format_version": str(FORMAT_VERSION), "setup": setup})
        tick_channel = writer.register_channel(f"{ROBOT_TOPIC_PREFIX}cart", "json", 0)
        event_channel = writer.register_channel(EVENTS_TOPIC, "json", 0)
        for index, time_s in enumerate(times_s):
            tick = Tick(
                session="1",
                episode=1,
                sequence=index,
                tick=index,
                robot_time_s=time_s,
                latency_s=latency_s,
                applied_sequence=apply_stride and (index - 1) // apply_stride * apply_stride,
                observation={"wave": 0},
            )
            writer.add_message(tick_channel, index, msgspec.json.encode(tick), index)
        if fault:
            event = msgspec.json.encode(Event("faulted", "cart", "1", fault))
            writer.add_message(event_channel, tick_count, event, tick_count)
        writer.finish()
    return path


@pytest.fixture
def run_margin(tmp_path):
    policy = write_linear_policy(tmp_path / "policy.onnx", [[1]], TASK.observations, TASK.actions)
    task = "tests.analysis.plants:SHORT_ECHO"
    return lambda recording: ontick.margin(
        policy, task=task, episodes=8, maps=False, axes="delay_s,rate_hz,noise_std", recording=recording
    )


def test_regular_loop_is_within_the_margins(run_margin, tmp_path):
    (latency,) = run_margin(write_recording(tmp_path / "log.mcap", [0.02])).latencies
    assert latency.within_margins
    assert latency.evidence.verdict == "pass"


def test_measured_rate_is_tested_and_not_the_configured_one(run_margin, tmp_path):
    (latency,) = run_margin(write_recording(tmp_path / "log.mcap", [0.25])).latencies
    assert latency.rate_hz == pytest.approx(4)
    assert not latency.within_margins


def test_jitter_fails_a_loop_whose_mean_rate_and_delay_are_inside_the_thresholds(run_margin, tmp_path):
    margins = run_margin(write_recording(tmp_path / "log.mcap", [0.005] * 29 + [0.455]))
    (latency,) = margins.latencies
    assert latency.rate_hz > margins.min_rate_hz
    assert latency.p99_s < margins.max_delay_s
    assert not latency.within_margins


@pytest.mark.parametrize(("apply_stride", "is_within"), [(1, True), (15, False)])
def test_actions_that_the_robot_did_not_apply_count_as_lost(run_margin, tmp_path, apply_stride, is_within):
    (latency,) = run_margin(
        write_recording(tmp_path / "log.mcap", [0.02], apply_stride=apply_stride)
    ).latencies
    assert latency.within_margins == is_within


def test_rate_threshold_holds_under_the_recorded_latency(run_margin, tmp_path):
    fast_margins = run_margin(None)
    slow_margins = run_margin(write_recording(tmp_path / "log.mcap", [1 / 12], latency_s=0.04))
    assert slow_margins.max_delay_s > 0.04
    assert fast_margins.min_rate_hz < 12 < slow_margins.min_rate_hz
    assert not slow_margins.latencies[0].within_margins


def test_latency_beyond_the_delay_threshold_leaves_no_rate_or_noise_margin(run_margin, tmp_path):
    margins = run_margin(write_recording(tmp_path / "log.mcap", [0.02], latency_s=0.3))
    assert (margins.min_rate_hz, margins.max_noise_std) == (None, None)


@pytest.mark.parametrize("settings", [{"fault": "action late"}, {"tick_count": 5}])
def test_robot_with_a_timing_fault_or_too_few_ticks_is_not_within_the_margins(run_margin, tmp_path, settings):
    (latency,) = run_margin(write_recording(tmp_path / "log.mcap", [0.02], **settings)).latencies
    assert not latency.within_margins


@pytest.mark.parametrize(
    ("settings", "message"),
    [({"intervals_s": [0.02], "tick_count": 0}, "holds no robot"), ({"intervals_s": [0]}, "robot_time_s")],
)
def test_recording_without_timing_is_rejected(run_margin, tmp_path, settings, message):
    with pytest.raises(BadInput, match=message):
        run_margin(write_recording(tmp_path / "log.mcap", **settings))


@pytest.mark.parametrize("damage", ["truncation", "bit flip"])
def test_damaged_recording_is_rejected(run_margin, tmp_path, damage):
    path = write_recording(tmp_path / "log.mcap", [0.02])
    data = bytearray(path.read_bytes())
    if damage == "truncation":
        del data[len(data) // 2 :]
    else:  # in the last chunk's compressed records
        data[data.rindex(b"\x28\xb5\x2f\xfd") + 40] ^= 1
    path.write_bytes(data)
    with pytest.raises(BadInput, match="damaged"):
        run_margin(path)
