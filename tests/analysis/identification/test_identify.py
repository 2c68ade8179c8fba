"""Identification of robots that run in PyBullet with hidden parameters."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from msgspec.structs import replace

import ontick
from ontick import BadInput
from ontick.analysis.identification.task_model import TaskModel
from ontick.analysis.identification.timeline import read_timeline
from ontick.core.policy.channels import Channel
from ontick.sim_bridge.environment.options import TaskOptions
from ontick.sim_bridge.tasks import registry
from ontick.trainer.presets import resolve_config
from tests.support.harness import REPOSITORY_ROOT
from tests.support.policies import write_linear_policy
from tests.support.robot_models import format_arm, write_task
from tests.support.synthetic_recordings import LATENCY_S, map_observations, simulate_ticks, write_recording

EXAMPLES = REPOSITORY_ROOT / "examples"
FURUTA_TASK = EXAMPLES / "furuta/task.yaml"
HIDDEN_FURUTA = {
    "masses": {"pole_link": 0.056},
    "joints": {"arm": {"stall_torque": 0.06, "no_load_speed": 26}},
    "sensor_bias": {"pole": 0.03},
}
HIDDEN_DELAY_S = 0.013


def simulate_excitation(directory, task_path, duration_s, rate_hz, start, stabilizer=None, **options):
    policy = ontick.excite(
        task=task_path, out=directory / "excite.onnx", policy=stabilizer, amplitude=0.3
    ).policy
    return simulate_ticks(task_path, policy, duration_s, rate_hz, start, **options)


@pytest.fixture(scope="module")
def furuta_ticks(tmp_path_factory):
    """At 80 Hz, which is not the task's rate, and with the pole as a sine and a cosine."""
    setup, ticks = simulate_excitation(
        tmp_path_factory.mktemp("excite"),
        FURUTA_TASK,
        14,
        80,
        {"arm": 0, "pole": 3.14},
        hidden=HIDDEN_FURUTA | {"sensor_bias": {}},
        noise_std={"*_velocity": 0.02},
        delay_s=HIDDEN_DELAY_S,
    )

    def add_bias(observation):
        angle = (
            np.arctan2(observation["pole_sin"], observation["pole_cos"])
            + HIDDEN_FURUTA["sensor_bias"]["pole"]
        )
        return observation | {"pole_sin": float(np.sin(angle)), "pole_cos": float(np.cos(angle))}

    return setup, map_observations(ticks, add_bias)


def identify_ticks(directory, setup, ticks, task=FURUTA_TASK):
    recording = write_recording(directory / "run.mcap", setup, ticks)
    return ontick.identify(recording, task=task, out=directory / "fit")


def get_ratio(result, numerator, denominator):
    return result.parameters[numerator].value / result.parameters[denominator].value


def test_fit_recovers_hidden_parameters_and_writes_a_task_for_both_engines(
    tmp_path, furuta_ticks, monkeypatch
):
    robot_directory = shutil.copytree(FURUTA_TASK.parent, tmp_path / "robot")
    (robot_directory / "rules.py").write_text("def has_failed(signals):\n    return signals['arm'] > 100\n")
    task_path = robot_directory / "task.yaml"
    task_path.write_text(task_text := FURUTA_TASK.read_text() + "terminate: rules:has_failed\n")
    result = identify_ticks(tmp_path, *furuta_ticks, task_path)

    assert result.fitted_error < result.nominal_error / 5
    assert get_ratio(result, "joints.arm.stall_torque", "masses.pole_link") == pytest.approx(
        0.06 / 0.056, rel=0.05
    )
    assert result.parameters["joints.arm.no_load_speed"].value == pytest.approx(26, rel=0.1)
    assert result.parameters["sensor_bias.pole"].value == pytest.approx(0.03, rel=0.1)
    assert result.parameters["delay_s"].value == pytest.approx(HIDDEN_DELAY_S + LATENCY_S, abs=0.002)
    assert result.parameters["joints.arm.stall_torque"].status == "relative"
    assert result.parameters["sensor_bias.arm"].status == "undetermined"
    assert ["masses.arm_link", "joints.arm.rotor_inertia"] in result.inseparable
    (difference,) = [text for text in result.differences if text.startswith("joints.arm.no_load_speed")]
    assert "higher than in the task file" in difference
    assert difference in Path(result.report).read_text()

    assert task_path.read_text() == task_text
    monkeypatch.chdir("/")
    low_s, high_s = resolve_config(result.task, {}).delay_s
    assert low_s < HIDDEN_DELAY_S + LATENCY_S < high_s < 0.02
    fitted_mass_kg = sum(estimate.value for name, estimate in result.parameters.items() if "masses" in name)
    for engine in ("mujoco", "pybullet"):
        task = registry.load_task(result.task, TaskOptions(engine=engine))
        assert task.moving_mass_kg == pytest.approx(fitted_mass_kg, rel=1e-3)
    with pytest.raises(BadInput, match="not empty"):
        identify_ticks(tmp_path, *furuta_ticks)


def test_free_base_is_identified_from_an_imu_under_a_stabilizing_policy(tmp_path):
    task_path = EXAMPLES / "balancer/task.yaml"
    task = registry.load_task(str(task_path))
    gains = [[0.05, 0], [0, 0.05], [3, 3], [0.3, 0.3], [0.15, -0.15], [0, 0]]
    stabilizer = write_linear_policy(
        tmp_path / "pd.onnx", gains, task.observations, task.actions, commands=task.commands
    )
    hidden = {
        "masses": {"body": 1.3},
        "joints": {"left": {"stall_torque": 0.3}},
        "sensor_bias": {"pitch": 0.02},
    }
    setup, ticks = simulate_excitation(
        tmp_path, task_path, 6, 50, {"base_pitch": 0}, stabilizer, hidden=hidden, noise_std={"gyro_*": 0.005}
    )
    result = identify_ticks(tmp_path, setup, ticks, task_path)
    assert result.fitted_error < result.nominal_error / 5
    assert get_ratio(result, "joints.left.stall_torque", "masses.body") == pytest.approx(0.3 / 1.3, rel=0.1)
    assert result.parameters["sensor_bias.pitch"].value == pytest.approx(0.02, rel=0.1)


def test_reversed_sign_is_named_and_nothing_is_written(tmp_path, furuta_ticks):
    setup, ticks = furuta_ticks
    ticks = [replace(tick, applied_action={"arm": -tick.applied_action["arm"]}) for tick in ticks[1:450]]
    with pytest.raises(BadInput, match="the sign of the action 'arm' is reversed"):
        identify_ticks(tmp_path, setup, ticks)
    assert not (tmp_path / "fit").exists()


def test_swapped_joints_are_named(tmp_path):
    task_path = EXAMPLES / "arm/task.yaml"
    setup, ticks = simulate_excitation(tmp_path, task_path, 5.5, 25, {"shoulder": 0, "elbow": 1})
    ticks = map_observations(ticks, lambda values: {"shoulder": values["elbow"], "elbow": values["shoulder"]})
    with pytest.raises(BadInput, match="the sensors 'shoulder' and 'elbow' are swapped"):
        identify_ticks(tmp_path, setup, ticks, task_path)


def test_recording_without_feedback_gives_the_sent_actions_and_a_note(tmp_path, furuta_ticks):
    setup, ticks = furuta_ticks
    model = TaskModel.load(str(FURUTA_TASK))
    old_ticks = [replace(tick, read_s=None, applied_action=None, applied_sequence=None) for tick in ticks]
    expected = read_timeline([write_recording(tmp_path / "new.mcap", setup, ticks)], model, None)
    timeline = read_timeline([write_recording(tmp_path / "old.mcap", setup, old_ticks)], model, None)
    np.testing.assert_array_equal(timeline.actions, expected.actions)
    np.testing.assert_allclose(timeline.action_times_s, expected.times_s[:-1] + LATENCY_S)
    assert "old.mcap has no applied actions" in timeline.notes[0]


@pytest.mark.parametrize("seed", range(3))
def test_no_run_spans_a_missing_record(tmp_path, furuta_ticks, seed):
    setup, ticks = furuta_ticks
    dropped_indices = 10 * np.random.default_rng(seed).choice(np.arange(1, 100), 5, replace=False)
    ticks = [tick for tick in ticks if tick.sequence not in dropped_indices]
    model = TaskModel.load(str(FURUTA_TASK))
    timeline = read_timeline([write_recording(tmp_path / "run.mcap", setup, ticks)], model, None)
    assert timeline.notes == ["run.mcap has 5 gaps, which no segment spans"]
    for start_s, end_s in timeline.run_spans_s:
        times_s = timeline.times_s[(timeline.times_s >= start_s) & (timeline.times_s <= end_s)]
        np.testing.assert_allclose(np.diff(times_s), 1 / setup.rate_hz)


def test_unusable_recordings_are_refused_with_the_cause(tmp_path, furuta_ticks):
    setup, ticks = furuta_ticks
    rng = np.random.default_rng(0)
    ticks_by_message = {
        "too little motion": map_observations(
            ticks, lambda values: {name: ticks[0].observation[name] + rng.normal(0, 0.02) for name in values}
        ),
        "the actions never change": [replace(tick, applied_action={"arm": 0.0}) for tick in ticks[1:]],
        "too little data without gaps": [tick for tick in ticks if tick.sequence % 30],
        "no values of the channel 'pole'": map_observations(
            ticks, lambda values: values | {"pole_sin": None}
        ),
        "no action reached the robot": [replace(tick, sent_action=None, tick=None) for tick in ticks],
    }
    for message, unusable_ticks in ticks_by_message.items():
        with pytest.raises(BadInput, match=message):
            identify_ticks(tmp_path, setup, unusable_ticks)
    interface = replace(setup.interface, observations=(Channel("arm", "deg"),))
    with pytest.raises(BadInput, match="'arm' in deg, but the task has it in rad"):
        identify_ticks(tmp_path, replace(setup, interface=interface), ticks)
    with pytest.raises(BadInput, match="has the actions arm, but the task has hinge"):
        identify_ticks(tmp_path, setup, ticks, write_task(tmp_path, format_arm(), "robot.xml"))
    with pytest.raises(BadInput, match="expected a task file"):
        identify_ticks(tmp_path, setup, ticks, "pendulum")
    recording = write_recording(tmp_path / "two.mcap", setup, ticks[:50], robots=("first", "second"))
    with pytest.raises(BadInput, match="choose one with --robot: first, second"):
        ontick.identify(recording, task=FURUTA_TASK, out=tmp_path / "fit")
