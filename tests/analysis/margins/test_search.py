import hashlib
import json
import shutil

import numpy as np
import pytest
import yaml

import ontick
from ontick import BadInput, OntickError
from ontick.analysis.margins.conditions import Condition
from ontick.sim_bridge.tasks import registry
from ontick.sim_bridge.tasks.provenance import compute_code_digest
from tests.analysis import plants
from tests.support.harness import REPOSITORY_ROOT, run_cli
from tests.support.margins import create_condition_evaluator
from tests.support.policies import write_linear_policy
from tests.support.training import create_plan

UNSTABLE_SETTINGS = {
    "task": "tests.analysis.plants:UNSTABLE",
    "episodes": 8,
    "maps": False,
    "axes": "delay_s,rate_hz,noise_std",
}


def write_gain_policy(directory, task, gain):
    return write_linear_policy(
        directory / "linear.onnx", [[gain]], task.observations, task.actions, task.base_rate_hz
    )


@pytest.fixture
def regulator(tmp_path):
    return write_gain_policy(tmp_path, plants.UNSTABLE, -plants.GAIN)


def test_thresholds_are_where_the_spectral_radius_reaches_one(regulator):
    delay_s = next(value for value in np.arange(0, 1, 1e-3) if plants.compute_spectral_radius(20, value) >= 1)
    rate_hz = next(
        value for value in np.arange(20, 0, -0.01) if plants.compute_spectral_radius(value, 0) >= 1
    )
    margins = ontick.margin(regulator, **UNSTABLE_SETTINGS)
    assert margins.max_delay_s == pytest.approx(delay_s, rel=0.1)
    assert margins.min_rate_hz == pytest.approx(rate_hz, rel=0.1)
    for sweep in margins.sweeps.values():
        assert sweep.interval[0] <= sweep.edge <= sweep.interval[1]
    failure_rates = [point.failed_share for point in margins.sweeps["delay_s"].points]
    assert (failure_rates[0], failure_rates[-1]) == (0, 1)


@pytest.mark.parametrize(("settings", "latency_s"), [({}, 0.005), ({"latency_s": 0.1}, 0.1)])
def test_rate_threshold_holds_under_a_latency(regulator, settings, latency_s):
    margins = ontick.margin(regulator, **UNSTABLE_SETTINGS, **settings)
    point = next(point for point in margins.sweeps["rate_hz"].points if point.failed_share == 1)
    scores = ontick.eval(
        regulator, task=UNSTABLE_SETTINGS["task"], episodes=8, rate_hz=point.value, delay_s=latency_s
    )
    assert point.mean_return == scores.mean_return
    assert margins.latency_s == pytest.approx(latency_s)


def test_threshold_is_the_first_failure_also_for_negative_returns_and_a_loss_that_recovers(tmp_path):
    policy = write_gain_policy(tmp_path, plants.ECHO, 1)
    margins = ontick.margin(
        policy,
        task="tests.analysis.plants:ECHO",
        episodes=4,
        search_delay_s=1,
        maps=False,
        axes="delay_s,noise_std",
    )
    # A random action costs 1/2 + 1/3 a step, a delay d costs 1 - cos(2 pi d), and noise at most its variance.
    assert margins.random_return == pytest.approx(-2000 * 5 / 6, rel=0.05)
    assert margins.max_delay_s == pytest.approx(np.arccos(1 - 1 / 12) / (2 * np.pi), rel=0.1)
    assert margins.sweeps["delay_s"].recovers
    assert margins.max_noise_in_spreads == {"wave": pytest.approx(margins.max_noise_std / 0.5**0.5, rel=0.02)}


def test_each_condition_in_a_batch_scores_as_eval_scores_it_alone(delayed_run):
    policy = delayed_run / "policy.onnx"
    evaluator = create_condition_evaluator(policy, "pendulum", 4)
    evaluator.get_episodes(Condition(20, 0.07, 0), 2)  # these cached episodes must be extended
    conditions = [Condition(20), Condition(20, 0.07, 0), Condition(20, 0.01, 0.3), Condition(7, 0.2, 0.1)]
    evaluator.run_missing_episodes(dict.fromkeys(conditions, 4))
    for condition in conditions:
        settings = {key: getattr(condition, key) for key in ("rate_hz", "delay_s", "noise_std")}
        expected_returns = ontick.eval(policy, episodes=4, **settings).returns
        assert evaluator.get_episodes(condition, 4).returns.tolist() == expected_returns


def test_policy_that_is_no_better_than_random_has_no_margins(tmp_path):
    policy = write_gain_policy(tmp_path, plants.ECHO, -1)
    process = run_cli(
        "margin",
        policy,
        "--task",
        "tests.analysis.plants:ECHO",
        "--require",
        "delay_s=0",
        cwd=REPOSITORY_ROOT,
    )
    assert process.returncode == 1
    assert "no better than random" in process.stdout


def test_range_without_a_threshold_is_reported_to_have_none(regulator):
    sweep = ontick.margin(regulator, search_delay_s=0.05, **UNSTABLE_SETTINGS).sweeps["delay_s"]
    assert (sweep.found, sweep.edge, sweep.note) == (False, 0.05, "no threshold in the range searched")


@pytest.mark.parametrize(
    ("delay_s", "unmet"), [(0.05, []), (0.15, ["delay_s=0.15 and rate_hz=5"]), (0.25, ["delay_s=0.25"])]
)
def test_require_is_a_gate_on_each_value_and_on_all_together(regulator, delay_s, unmet):
    assert (plants.compute_spectral_radius(5, delay_s) >= 1) == bool(unmet)
    gate_flags = ["--require", f"delay_s={delay_s}", "--require", "rate_hz=5", "--search-delay-s", "0.01"]
    flags = ["--axes", "delay_s", "--no-maps", "--json", "--task", UNSTABLE_SETTINGS["task"], "episodes=4"]
    process = run_cli("margin", regulator, *gate_flags, *flags, cwd=REPOSITORY_ROOT)
    assert (process.returncode, json.loads(process.stdout)["unmet"]) == (len(unmet), unmet)


def test_task_with_a_fixed_step_is_evaluated_only_at_whole_steps(tmp_path):
    observations = tuple(ontick.Channel(f"observation_{index}", "1") for index in range(4))
    actions = (ontick.Channel("action", "1", 0, 1),)
    policy = write_linear_policy(tmp_path / "p.onnx", [[5], [15], [400], [60]], observations, actions)
    margins = ontick.margin(
        policy, task="CartPole-v1", episodes=3, maps=False, axes="delay_s,rate_hz", require={"delay_s": 0.001}
    )
    steps = [point.value * 50 for point in margins.sweeps["delay_s"].points]
    steps += [50 / point.value for point in margins.sweeps["rate_hz"].points]
    assert steps == pytest.approx(np.round(steps))
    assert steps[1] == 1
    suggested_keys = yaml.safe_load(margins.suggested_training)
    assert create_plan(None, task="CartPole-v1", **suggested_keys).config.delay_s > margins.max_delay_s


def test_used_directory_is_rejected(regulator, tmp_path):
    with pytest.raises(BadInput, match="not empty"):
        ontick.margin(regulator, out=tmp_path, **UNSTABLE_SETTINGS)


def test_output_directory_is_locked_before_the_first_episode(regulator, tmp_path):
    arguments = ["--task", "tests.analysis.plants:SHORT_UNSTABLE", "--no-maps", "--out", tmp_path / "margin"]
    processes = []

    def start_second_margin(_):
        if not processes:
            processes.append(run_cli("margin", regulator, *arguments, cwd=REPOSITORY_ROOT))

    ontick.margin(regulator, out=tmp_path / "margin", played=start_second_margin, **UNSTABLE_SETTINGS)
    assert processes[0].returncode == 2
    assert "another margin" in processes[0].stderr
    assert json.loads((tmp_path / "margin/margin.json").read_text())["task"] == UNSTABLE_SETTINGS["task"]
    assert not list((tmp_path / "margin").glob(".*"))


def test_rejected_margin_leaves_no_output_directory(regulator, tmp_path):
    with pytest.raises(BadInput, match="search_rate_hz"):
        ontick.margin(regulator, out=tmp_path / "margin", search_rate_hz=100, **UNSTABLE_SETTINGS)
    assert not (tmp_path / "margin").exists()


def test_eval_rejects_more_episodes_than_its_limit(regulator):
    process = run_cli(
        "eval",
        regulator,
        "--task",
        UNSTABLE_SETTINGS["task"],
        "episodes=1e9",
        cwd=REPOSITORY_ROOT,
        timeout=20,
    )
    assert process.returncode == 2
    assert "episodes: expected int <= 1000000" in process.stderr


@pytest.fixture
def arm(tmp_path):
    """A task file with commands, and the settings of a short margin on it."""
    directory = shutil.copytree(REPOSITORY_ROOT / "examples/arm", tmp_path / "arm")
    task = registry.load_task(str(directory / "task.yaml"))
    gains = np.zeros((len(task.observations) + len(task.commands), len(task.actions)))
    policy = write_linear_policy(
        directory / "policy.onnx", gains, task.observations, task.actions, commands=task.commands
    )
    return directory, {"policy": policy, "task": directory / "task.yaml", "episodes": 2, "maps": False}


def test_result_records_the_policy_model_engine_and_commands_that_made_it(arm):
    directory, settings = arm
    ontick.margin(**settings, engine="mujoco", command={"x": 0.1}, out=directory / "margin")
    provenance = json.loads((directory / "margin/margin.json").read_text())["provenance"]
    model_digest = hashlib.sha256((directory / "arm.urdf").read_bytes()).hexdigest()
    assert provenance["policy_digest"] == hashlib.sha256(settings["policy"].read_bytes()).hexdigest()
    assert provenance["file_digests"].keys() == {"task.yaml", "arm.urdf"}
    assert provenance["file_digests"]["arm.urdf"] == model_digest
    assert provenance["code_digest"] == compute_code_digest()
    assert (provenance["engine"], provenance["command"]) == ("mujoco", {"x": 0.1})
    assert model_digest in (directory / "margin/report.html").read_text()


def test_model_that_is_edited_during_the_search_gives_no_result(arm):
    directory, settings = arm
    model = directory / "arm.urdf"
    with pytest.raises(OntickError, match=r"arm\.urdf changed"):
        ontick.margin(**settings, played=lambda _: model.write_text(model.read_text() + "\n"))


@pytest.mark.realtime
def test_live_checks_and_a_recordings_latency_are_compared_with_the_thresholds(tmp_path, monkeypatch):
    monkeypatch.chdir(REPOSITORY_ROOT)
    policy = write_gain_policy(tmp_path, plants.SHORT_UNSTABLE, -20)
    task = "tests.analysis.plants:SHORT_UNSTABLE"
    ontick.run(policy, task=task, delay_s=0.4, record=tmp_path / "late.mcap")
    margins = ontick.margin(
        policy, task=task, episodes=8, live=True, live_episodes=2, recording=tmp_path / "late.mcap"
    )
    assert {check.axis for check in margins.live} == {"delay_s", "rate_hz", "noise_std"}
    assert all(check.live.mean_return > 0 for check in margins.live)
    assert all(check.agrees for check in margins.live)
    assert all(check.live == check.expected for check in margins.live)
    (latency,) = margins.latencies
    assert latency.p50_s > 0.4
    assert latency.share_beyond_margin == 1
    assert not latency.within_margins
