"""Margins on the dynamics, the sensors and the robot's limits, on a linear plant."""

import json

import numpy as np
import pytest
import yaml

import ontick
from ontick import BadInput, Channel
from ontick.analysis.margins.axes import group_sensors
from ontick.core.pipeline.injection import Injection
from ontick.sim_bridge.tasks import registry
from ontick.trainer.presets import resolve_config
from tests.analysis.report.test_report import read_page_text
from tests.support.harness import run_cli
from tests.support.policies import write_linear_policy
from tests.support.robot_models import write_task

SPRING_RATE = 20
"""N/m. It is negative in the model, so the 1 kg mass is unstable without feedback."""
GAINS = np.array([60, 25])
PERIOD_S = 0.02
MODEL = f"""<mujoco><option timestep="0.002" integrator="RK4"/><worldbody><body>
  <joint name="slide" type="slide" axis="1 0 0" stiffness="-{SPRING_RATE}"/>
  <geom size="0.1" mass="1"/></body></worldbody></mujoco>"""
PENDULUM_MODEL = f"""<mujoco><option timestep="0.002" integrator="RK4" gravity="0 0 -{SPRING_RATE}"/>
  <worldbody><body><joint name="slide" axis="0 1 0"/><geom size="0.01" pos="0 0 1" mass="1"/></body>
</worldbody></mujoco>"""
"""At small angles it is the same plant, except that its instability grows with its mass."""


def compute_spectral_radius(motor_scale=1, mass_kg=1):
    """Of x'' = (SPRING_RATE x + motor_scale u) / mass_kg, sampled exactly, with u = -GAINS (x, x')."""
    pole = np.sqrt(SPRING_RATE / mass_kg)
    cosh, sinh = np.cosh(pole * PERIOD_S), np.sinh(pole * PERIOD_S)
    transition = np.array([[cosh, sinh / pole], [pole * sinh, cosh]])
    input_gains = motor_scale / mass_kg * np.array([(cosh - 1) / pole**2, sinh / pole])
    return np.abs(np.linalg.eigvals(transition - np.outer(input_gains, GAINS))).max()


def write_plant(directory, model=MODEL, **entries):
    entries = {
        "joints": {"slide": {"drive": "torque", "max_torque": 100}},
        "start": {"slide": [0.05, 0.1]},
        "stay_within": {"slide": [-0.5, 0.5], "slide_velocity": [-5, 5]},
        "alive": 1,
        "episode_s": 1,
    } | entries
    task_path = write_task(directory, model, **entries)
    task = registry.load_task(str(task_path))
    policy = write_linear_policy(directory / "policy.onnx", -GAINS[:, None], task.observations, task.actions)
    return {"policy": policy, "task": task_path, "episodes": 4, "workers": 1}


def test_gain_margins_are_the_analytic_ones_in_both_directions(tmp_path):
    entries = {"episode_s": 10, "start": {"slide": [0.005, 0.01]}, "stay_within": {"slide": [-0.02, 0.02]}}
    margins = ontick.margin(**write_plant(tmp_path, PENDULUM_MODEL, **entries), axes="motor_scale,mass_scale")
    scales = np.geomspace(0.1, 10, 2000)
    low, *_, high = [scale for scale in scales if compute_spectral_radius(motor_scale=scale) < 1]
    assert margins.ranges["motor_scale"] == pytest.approx((low, high), rel=0.1)
    assert margins.ranges["mass_scale"] == pytest.approx((1 / high, 1 / low), rel=0.1)


def test_default_is_every_axis_of_the_task_and_each_point_is_what_eval_gives(tmp_path):
    settings = write_plant(tmp_path)
    margins = ontick.margin(**settings, maps=False, latency_s=0)
    timing_axes = {"delay_s", "rate_hz", "delay_jitter_s", "observation_delay_s", "packet_loss"}
    sensor_axes = {"noise_std", "noise_std.position", "noise_std.velocity", "bias"}
    assert margins.ranges.keys() == timing_axes | sensor_axes | {
        "slew_per_s",
        "mass_scale",
        "motor_scale",
        "push_force_n",
    }
    eval_settings = {
        "noise_std.velocity": lambda value: {"noise_std": {"slide_velocity": value}},
        "slew_per_s": lambda value: {"limits": {"slide": {"slew_per_s": value}}},
    }
    for key, sweep in margins.sweeps.items():
        axis = key.partition(":")[0]
        if axis != "noise_std.position":
            point = sweep.first_failure if sweep.found else sweep.points[-1]
            condition = eval_settings[axis](point.value) if axis in eval_settings else {axis: point.value}
            scores = ontick.eval(settings["policy"], task=settings["task"], episodes=4, **condition)
            assert scores.mean_return == point.mean_return, key


def test_sensors_are_grouped_by_vector_and_then_by_unit():
    channels = [Channel(f"gyro_{axis}", "rad/s") for axis in "xyz"]
    channels += [Channel("hip", "rad"), Channel("hip_velocity", "rad/s"), Channel("foot_z", "m/s^2")]
    assert group_sensors(channels).groups == {
        "gyro": ["gyro_x", "gyro_y", "gyro_z"],
        "angle": ["hip"],
        "angular_velocity": ["hip_velocity"],
        "m_per_s_2": ["foot_z"],
    }


def test_ranges_must_hold_together_at_every_corner(tmp_path):
    settings = write_plant(tmp_path) | {"axes": "mass_scale"}
    assert (
        compute_spectral_radius(2.5, 0.5)
        > 1
        > max(compute_spectral_radius(2.5), compute_spectral_radius(1, 0.5))
    )
    margins = ontick.margin(**settings, require={"mass_scale": [0.5, 1.5], "motor_scale": [0.8, 2.5]})
    assert margins.unmet == ["mass_scale=0.5 and motor_scale=2.5"]
    assert yaml.safe_load(margins.suggested_training) == {
        "randomise": {"mass": [0.42, 1.66], "motors": [0.757, 3.14]}
    }


def test_suggested_sections_keep_the_existing_ranges_and_can_be_pasted(tmp_path):
    existing = {"randomise": {"mass": [0.9, 1.1]}, "training": {"train_s": 900, "noise_std": 0.001}}
    settings = write_plant(tmp_path, **existing)
    margins = ontick.margin(
        **settings, axes=["motor_scale", "noise_std.velocity"], search_noise_std=30, out=tmp_path / "margin"
    )
    sections = yaml.safe_load((tmp_path / "margin/training-ranges.yaml").read_text())
    assert sections["randomise"]["mass"] == [0.9, 1.1]
    low, high = sections["randomise"]["motors"]
    assert low < margins.ranges["motor_scale"][0] < margins.ranges["motor_scale"][1] < high
    config = resolve_config(write_plant(tmp_path, **existing | sections)["task"], {})
    assert (config.train_s, config.noise_std["slide"]) == (900, 0.001)
    assert config.noise_std["slide_velocity"][1] > margins.ranges["noise_std.velocity"][1]


@pytest.mark.parametrize(
    "robot_keys", [{"limits": {"slide": {"low": -0.5}}}, {"safe_range": {"slide": [0.04, 1]}}]
)
def test_robots_own_limits_can_fail_a_policy_that_passes_without_them(tmp_path, robot_keys):
    settings = write_plant(tmp_path) | {"axes": "delay_s", "require": {"delay_s": 0.001}}
    (tmp_path / "robot.yaml").write_text(yaml.safe_dump({"driver": "unused:Robot"} | robot_keys))
    assert not ontick.margin(**settings).unmet
    margins = ontick.margin(**settings, robot=tmp_path / "robot.yaml")
    assert (margins.unmet, margins.ranges) == (["delay_s=0.001"], {})


def test_policy_that_counts_ticks_gets_no_rate_margin(tmp_path):
    settings = write_plant(tmp_path)
    task = registry.load_task(str(settings["task"]))
    write_linear_policy(
        settings["policy"], -GAINS[:, None], task.observations, task.actions, counts_ticks=True
    )
    margins = ontick.margin(**settings, axes="[dr]*")
    assert margins.min_rate_hz is None
    with pytest.raises(BadInput, match="runs only at rate_hz=50"):
        ontick.margin(**settings, require={"rate_hz": 40})


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"axes": "mas_scale"}, "did you mean 'mass_scale'"),
        ({"axes": "ground_friction"}, "this task has no axis ground_friction"),
        ({"axes": " , "}, "at least one name"),
        ({"require": {"mass_scale": 0}}, "require: mass_scale: expected float >= 0.001"),
        ({"require": {"rate_hz": 0}}, "require: rate_hz"),
        ({"require": {"packet_loss": 1}}, "require: packet_loss"),
        ({"require": {"mass_scale": [2, 1]}}, "low must be <= high"),
    ],
)
def test_invalid_axis_or_requirement_is_rejected_before_any_episode(tmp_path, settings, message):
    with pytest.raises(BadInput, match=message):
        ontick.margin(**write_plant(tmp_path), played=pytest.fail, **settings)


def test_page_opens_with_the_ranking_and_a_video_and_results_can_be_compared(tmp_path):
    settings = write_plant(tmp_path) | {"axes": "delay_s,motor_scale"}
    margins = ontick.margin(**settings, out=tmp_path / "first")
    ontick.margin(**settings, mass_scale=1.3, out=tmp_path / "second")
    page = (tmp_path / "first/report.html").read_text()
    assert page.index("ranked by") < page.index("<video") < page.index("<pre>") < page.index("<table>")
    process = run_cli("report", tmp_path / "first", tmp_path / "second", "--out", tmp_path / "both")
    assert process.returncode == 0
    second_delay_s = json.loads((tmp_path / "second/margin.json").read_text())["max_delay_s"]
    assert second_delay_s > margins.max_delay_s
    row = f"delay {1000 * margins.max_delay_s:.3g} ms {1000 * second_delay_s:.3g} ms"
    assert row in read_page_text(tmp_path / "both/report.html")


def test_push_that_the_task_schedules_after_its_episode_still_fails_the_gate(tmp_path):
    settings = write_plant(tmp_path, pushes={"force_n": 1, "every_s": 3})
    margins = ontick.margin(**settings, axes="push_force_n", require={"push_force_n": 1e4})
    assert margins.unmet == ["push_force_n=10000"]
    assert yaml.safe_load(margins.suggested_training) == {"pushes": {"force_n": 12500, "every_s": 0.5}}


def test_suggestion_holds_the_range_that_the_policy_was_trained_with(tmp_path):
    settings = write_plant(tmp_path, training={"delay_s": [0, 0.01]})
    task = registry.load_task(settings["task"])
    trained_with = Injection(delay_s=(0, 0.5))
    write_linear_policy(
        settings["policy"], -GAINS[:, None], task.observations, task.actions, trained_with=trained_with
    )
    margins = ontick.margin(**settings, axes="delay_s", maps=False, require={"rate_hz": 2})
    assert yaml.safe_load(margins.suggested_training) == {"training": {"delay_s": [0, 0.5], "rate_hz": 2}}
