from pathlib import Path

import numpy as np
import pytest

import ontick
from ontick import BadInput
from ontick.core.policy.onnx_policy import Policy
from ontick.trainer.fine_tuning import imitation
from tests.support.policies import write_linear_policy
from tests.support.tracking_task import write_tracking_task
from tests.support.training import create_plan

SHORT_RUN = {"train_s": 20, "warmup_s": 2, "envs": 4, "evaluations": 1, "eval_episodes": 4, "workers": 1}
NO_LEARNING = SHORT_RUN | {"learning_rate": 1e-12}


@pytest.fixture(scope="module")
def task_path(tmp_path_factory):
    return write_tracking_task(tmp_path_factory.mktemp("task"))


@pytest.fixture(scope="module")
def first_run(task_path, tmp_path_factory):
    directory = tmp_path_factory.mktemp("first") / "run"
    ontick.train(task_path, out=directory, hidden=[24, 24], **SHORT_RUN | {"train_s": 100})
    return directory


@pytest.fixture(scope="module")
def ideal_policy(task_path, tmp_path_factory):
    """Sets the servo's target to the goal."""
    task = create_plan(task_path).task
    path = tmp_path_factory.mktemp("ideal") / "ideal.onnx"
    return write_linear_policy(
        path, [[0], [0], [1]], task.observations, task.actions, task.base_rate_hz, commands=task.commands
    )


def test_longer_history_starts_with_the_runs_network_and_actions(task_path, first_run, tmp_path):
    # Too short a run to change the input statistics by much.
    settings = NO_LEARNING | {"train_s": 0.4, "warmup_s": 0.1, "delay_s": 0.07}
    ontick.train(task_path, out=tmp_path / "run", init=first_run / "policy.onnx", **settings)
    ontick.export(tmp_path / "run", out=tmp_path / "tuned.onnx")
    initial, tuned = (Policy.load(path) for path in (first_run / "policy.onnx", tmp_path / "tuned.onnx"))
    assert tuned.contract.width > initial.contract.width
    inputs = np.array([sample.inputs for sample in tuned.contract.samples], np.float32)
    expected_actions = initial(inputs[:, : initial.contract.width])[0]
    np.testing.assert_allclose(tuned(inputs)[0], expected_actions, atol=0.01)
    assert np.abs(expected_actions[:, 0] - inputs[:, 0]).max() > 0.1


def test_run_that_improves_exports_its_own_network(task_path, first_run, tmp_path):
    result = ontick.train(task_path, out=tmp_path / "run", init=first_run, **SHORT_RUN)
    assert result.mean_return > result.initial_return
    assert Path(result.policy).read_bytes() != (first_run / "policy.onnx").read_bytes()


def test_policy_file_without_a_run_is_imitated(task_path, ideal_policy, tmp_path, monkeypatch):
    monkeypatch.setattr(imitation, "_UPDATE_COUNT", 400)
    monkeypatch.setattr(imitation, "_STATE_COUNT", 4000)
    settings = SHORT_RUN | {"train_s": 0.4, "warmup_s": 0.39, "hidden": [32, 32]}
    result = ontick.train(task_path, out=tmp_path / "run", init=ideal_policy, **settings)
    ontick.export(tmp_path / "run", out=tmp_path / "student.onnx")
    student_return = ontick.eval(tmp_path / "student.onnx", task=task_path).mean_return
    assert student_return > 1.5 * result.initial_return > -35  # resting at zero scores -50


def test_run_that_gets_worse_exports_its_starting_point(task_path, ideal_policy, tmp_path, monkeypatch):
    monkeypatch.setattr(imitation, "_UPDATE_COUNT", 0)
    monkeypatch.setattr(imitation, "_STATE_COUNT", 100)
    result = ontick.train(task_path, out=tmp_path / "run", init=ideal_policy, **NO_LEARNING)
    assert result.mean_return == result.initial_return
    assert Path(result.policy).read_bytes() == ideal_policy.read_bytes()


def test_starting_point_that_cannot_run_the_task_is_refused_before_anything_is_written(task_path, tmp_path):
    echo_policy = write_linear_policy(tmp_path / "echo.onnx")
    for init, message in {
        echo_policy: "reports no 'count'",
        tmp_path: "not a run",
        "nothing": "does not exist",
    }.items():
        with pytest.raises(BadInput, match=message):
            ontick.train(task_path, out=tmp_path / "run", init=init, **SHORT_RUN)
    assert not (tmp_path / "run").exists()
