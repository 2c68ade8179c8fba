"""`eval`'s measures, on motions that can be worked out by hand."""

import dataclasses

import numpy as np
import pytest

import ontick
from ontick import BadInput
from ontick.sim_bridge.tasks import registry
from tests.analysis import plants
from tests.analysis.report.test_report import read_page_text
from tests.support.harness import run_cli, run_cli_json
from tests.support.policies import write_linear_policy
from tests.support.robot_models import write_slider_task

MISNAMED_TASK = dataclasses.replace(
    plants.TRACKING, tracked_signals={"target": ontick.TrackedSignal("y", "m")}
)


def write_policy(directory, task_name, gains):
    task = registry.load_task(str(task_name))
    return write_linear_policy(
        directory / "policy.onnx",
        gains,
        task.observations,
        task.actions,
        task.base_rate_hz,
        commands=task.commands,
    )


@pytest.fixture
def coasting_slider(tmp_path):
    """It coasts at 0.5 m/s from 0, so it leaves its range at 2 s."""
    task_path = write_slider_task(
        tmp_path,
        start={"slide": 0, "slide_velocity": 0.5},
        commands={"goal": {"unit": "m", "low": -1, "high": 1}},
        reward=[{"of": "slide", "target": "goal", "shape": "absolute", "weight": -1}],
        stay_within={"slide": [-1, 0.995]},
        terminal_reward=-7,
    )
    policy = write_policy(tmp_path, task_path, np.zeros((3, 1)))
    return {"policy": policy, "task": task_path, "command": {"goal": 0}, "episodes": 2}


def test_measures_of_a_coasting_mass(coasting_slider):
    scores = ontick.eval(**coasting_slider)
    measures = scores.measures
    error = measures.tracking["goal"]
    assert (error.signal, error.unit) == ("slide", "m")
    assert (error.mean, error.rms) == pytest.approx((0.5, 3**-0.5), abs=0.01)
    assert [(failure.episode, failure.time_s, failure.signal) for failure in measures.failures] == [
        (0, 2, "slide"),
        (1, 2, "slide"),
    ]
    assert measures.failures[0].cause == "slide was 1, outside [-1, 0.995]"
    expected_terms = {"alive": 100, "1. absolute of slide": -50.5, "terminal_reward": -7}
    assert measures.reward_terms == pytest.approx(expected_terms)
    assert sum(measures.reward_terms.values()) == pytest.approx(scores.mean_return)


@pytest.mark.parametrize("settings", [{"rate_hz": 170, "delay_s": 0.013}, {"packet_loss": 0.8}])
def test_reward_terms_add_up_to_the_return_at_any_rate_and_after_a_stop(coasting_slider, settings):
    scores = ontick.eval(**coasting_slider, **settings)
    assert sum(scores.measures.reward_terms.values()) == pytest.approx(scores.mean_return)
    assert len(scores.measures.failures) == scores.failures


def test_run_gives_the_same_measures_as_eval(coasting_slider):
    settings = coasting_slider | {"episodes": 1}
    assert ontick.run(**settings, clock="lockstep").measures == ontick.eval(**settings).measures


@pytest.mark.parametrize("rate_hz", [100, 1000])
def test_action_measures_of_a_clipped_sine(tmp_path, rate_hz):
    task_name = "tests.analysis.plants:ECHO"
    scores = ontick.eval(
        write_policy(tmp_path, task_name, [[2]]), task=task_name, episodes=2, rate_hz=rate_hz
    )
    action = scores.measures.actions["echo"]
    measured = action.change_per_s, action.reversals_per_s, action.fraction_at_bound
    assert measured == pytest.approx((4, 2, 2 / 3), rel=0.03)


def test_built_in_task_names_the_observation_that_ended_an_episode(tmp_path):
    policy = write_policy(tmp_path, "cartpole", np.zeros((4, 1)))
    process = run_cli("eval", policy, "--task", "cartpole", "episodes=12")
    assert process.stdout.count("angle was") == 10
    assert "outside [-0.2094, 0.2094]" in process.stdout
    assert "and 2 more" in process.stdout


def test_tracked_signal_that_does_not_exist_is_rejected(tmp_path):
    task_name = f"{__name__}:MISNAMED_TASK"
    with pytest.raises(BadInput, match=r"unknown signal .* 'y'"):
        ontick.eval(write_policy(tmp_path, task_name, [[0], [0]]), task=task_name)


def test_trajectories_are_the_columns_of_the_csv_file(coasting_slider, tmp_path):
    scores = ontick.eval(**coasting_slider, keep_trajectories=True, trajectory=tmp_path / "signals.csv")
    table = np.genfromtxt(tmp_path / "signals.csv", delimiter=",", names=True)
    first, second = scores.trajectories
    assert tuple(first) == table.dtype.names
    for name in first:
        np.testing.assert_allclose(np.append(first[name], second[name]), table[name], atol=1e-8)
    np.testing.assert_allclose(first["slide"], 0.5 * first["time_s"])
    assert first["reward"].sum() == pytest.approx(scores.returns[0])


def test_report_shows_the_worst_episode_and_can_be_made_again(tmp_path):
    policy = write_policy(tmp_path, "cartpole", np.zeros((4, 1)))
    scores = run_cli_json("eval", policy, "--task", "cartpole", "episodes=5", "--out", tmp_path / "eval")
    worst_failure = min(scores["measures"]["failures"], key=lambda failure: failure["time_s"])
    page_path = tmp_path / "eval/report.html"
    page = page_path.read_text()
    assert f"It failed: {worst_failure['cause']}" in read_page_text(page_path)
    assert '<video src="data:video/mp4' in page
    assert ontick.report(tmp_path / "eval").read_text() == page
    with pytest.raises(BadInput, match="not empty"):
        ontick.eval(policy, task="cartpole", out=tmp_path / "eval")


def test_recordings_report_has_the_measures_of_its_task(coasting_slider, tmp_path):
    ontick.run(**coasting_slider, clock="lockstep", record=tmp_path / "log.mcap")
    page = read_page_text(ontick.report(tmp_path / "log.mcap", task=coasting_slider["task"]))
    # A recording has the state before each of the 100 ticks, where an evaluation has the one after it.
    assert "goal slide 0.495 m" in page
    assert "1. absolute of slide -49.5" in page
    assert page.count("slide was 1, outside [-1, 0.995]") == 2
    assert "slide 0 N/s 0.0 0%" in page


def test_recordings_report_lists_the_observations_outside_their_training_ranges(tmp_path):
    task_path = write_slider_task(tmp_path, start={"slide": 0, "slide_velocity": 0.1}, episode_s=2)
    task = registry.load_task(str(task_path))
    policy = write_linear_policy(
        tmp_path / "policy.onnx",
        [[0], [0]],
        task.observations,
        task.actions,
        training_ranges=((-1, 0.149), (-1, 1)),
    )
    ontick.run(policy, task=task_path, clock="lockstep", record=tmp_path / "log.mcap")
    page = read_page_text(ontick.report(tmp_path / "log.mcap"))
    assert "ticks outside slide m -1 to 0.149 0 to 0.198 25.0% Actions" in page


def test_trained_policy_stores_ranges_that_hold_its_training_observations(delayed_run):
    (cosine_low, cosine_high), _, (speed_low, speed_high) = ontick.inspect(
        delayed_run / "policy.onnx"
    ).training_ranges
    assert cosine_low <= -0.99 < 0.9 <= cosine_high
    assert -20 < speed_low < -4 < 4 < speed_high < 20
