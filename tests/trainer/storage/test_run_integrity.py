"""A run's results belong to its task, and a failure leaves a clear error and no partial files."""

import resource
import shutil
import signal
import subprocess
import sys

import numpy as np
import pytest

import ontick
from ontick import BadInput
from ontick.core.files import write_new_file
from ontick.trainer.storage.checkpoint import Checkpoint
from ontick.trainer.storage.run_directory import RunDirectory
from tests.support.harness import ONTICK_COMMAND, run_cli
from tests.support.robot_models import format_lever, run_task, write_task
from tests.support.training import SHORT_TRAINING_CONFIG

REWARD_MODULE = (
    "from constants import REWARD\ndef compute_reward(signals): return 0 * signals['hinge'] + REWARD"
)
TRAINING = SHORT_TRAINING_CONFIG | {"train_s": 10, "warmup_s": 2}


def write_constant_reward_task(directory):
    (directory / "rewards.py").write_text(REWARD_MODULE)
    (directory / "constants.py").write_text("REWARD = 1")
    return write_task(
        directory, format_lever(), alive=0, episode_s=1, reward="rewards:compute_reward", training=TRAINING
    )


@pytest.fixture
def task_path(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path.copy())
    monkeypatch.delitem(sys.modules, "constants", raising=False)
    return write_constant_reward_task(tmp_path)


def replace_text(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("task.yaml", "alive: 0", "alive: 1"),
        ("robot.urdf", '"2"', '"3"'),
        ("rewards.py", "+", "-"),
        ("constants.py", "1", "2"),
    ],
)
def test_resume_after_an_edit_is_refused_and_names_the_file(task_path, tmp_path, name, old, new):
    ontick.train(task_path, out=tmp_path / "run")
    replace_text(tmp_path / name, old, new)
    with pytest.raises(BadInput, match=f"its task has changed since it was trained: {name};"):
        ontick.train(task_path, out=tmp_path / "run", resume=True)


def test_comment_or_longer_training_in_the_task_file_still_resumes(task_path, tmp_path):
    first = ontick.train(task_path, out=tmp_path / "run")
    replace_text(tmp_path / "task.yaml", "train_s: 10", "train_s: 20  # longer")
    assert ontick.train(task_path, out=tmp_path / "run", resume=True).env_steps == 2 * first.env_steps


def test_run_without_digests_is_scored_again_on_resume(task_path, tmp_path):
    assert ontick.train(task_path, out=tmp_path / "run").mean_return == pytest.approx(50)
    run = RunDirectory(tmp_path / "run")
    memory = np.concatenate(list(run.read_replay_buffer()))
    for name in ("best", "last"):
        checkpoint = run.load_checkpoint(name)
        run.save_checkpoint(
            name, Checkpoint(checkpoint.progress, checkpoint.arrays | {"memory": memory}, None)
        )
    replace_text(tmp_path / "constants.py", "1", "-2")
    assert ontick.train(task_path, out=tmp_path / "run", resume=True).mean_return == pytest.approx(-100)


@pytest.mark.parametrize(
    ("name", "old", "new", "expected"), [("rewards.py", "+", "-", -1), ("constants.py", "1", "2", 2)]
)
def test_edited_reward_module_is_used_within_one_process(task_path, tmp_path, name, old, new, expected):
    assert run_task(task_path, 0, 0.02)["reward"] == 1
    replace_text(tmp_path / name, old, new)
    assert run_task(task_path, 0, 0.02)["reward"] == expected


def test_run_exports_after_its_task_has_moved(tmp_path):
    (tmp_path / "robot").mkdir()
    task_path = write_task(
        tmp_path / "robot", format_lever(), training=TRAINING | {"delay_s": 0.03, "rate_hz": 100}
    )
    ontick.train(task_path, out=tmp_path / "run")
    shutil.rmtree(tmp_path / "robot")
    ontick.export(tmp_path / "run", out=tmp_path / "exported.onnx")
    assert (tmp_path / "exported.onnx").read_bytes() == (tmp_path / "run/policy.onnx").read_bytes()


def test_episode_that_packet_loss_stops_is_a_truncation_without_a_charge(tmp_path):
    settings = TRAINING | {"packet_loss": 0.8, "horizon_s": 0.05, "reward_scale": 1}
    ontick.train("pendulum", out=tmp_path, **settings)
    episodes = np.genfromtxt(tmp_path / "episodes.csv", delimiter=",", names=True)
    assert episodes["return_"].max() < -1000
    rewards, discounts = np.concatenate(list(RunDirectory(tmp_path).read_replay_buffer()))[:, 4:6].T
    assert rewards.min() > -16.3
    assert discounts.min() > 0.9


def test_resumed_replay_buffer_evicts_its_oldest_transitions(tmp_path):
    task_path = write_task(tmp_path, format_lever(), observe=["time"], episode_s=100)
    settings = TRAINING | {"envs": 1, "memory_s": 3, "eval_episodes": 1, "evaluations": 1}
    ontick.train(task_path, out=tmp_path / "run", **settings)
    ontick.train(task_path, out=tmp_path / "run", resume=True, **settings | {"train_s": 11})
    times_s = np.concatenate(list(RunDirectory(tmp_path / "run").read_replay_buffer()))[:, 2]
    first_session_times_s = times_s[times_s > 1]
    assert first_session_times_s.min() > 7.7
    np.testing.assert_allclose(np.diff(first_session_times_s), 0.02, atol=1e-4)


def test_resume_removes_the_temporary_files_of_a_killed_save(tmp_path):
    ontick.train("pendulum", out=tmp_path, **TRAINING)
    for name in (".tmpa1B2c3", ".partial-best.safetensors"):
        (tmp_path / name).write_bytes(b"incomplete")
    ontick.train("pendulum", out=tmp_path, resume=True, **TRAINING)
    assert [path.name for path in tmp_path.glob(".*")] == [".lock"]


def test_two_writers_of_one_new_file_do_not_both_succeed(delayed_run, tmp_path):
    path = tmp_path / "policy.onnx"
    with write_new_file(path) as temporary_path:
        temporary_path.write_text("first")
        with pytest.raises(BadInput, match="being written by another process"):
            ontick.export(delayed_run, out=path)
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("policy.onnx", "first")]


def run_with_limit(limit, value, *arguments):
    def set_limit():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(limit, (value, value))

    return run_cli(*arguments, preexec_fn=set_limit)


def test_checkpoint_that_cannot_be_written_is_one_line(tmp_path):
    arguments = [f"{key}={value}" for key, value in TRAINING.items()]
    result = run_with_limit(resource.RLIMIT_FSIZE, 20_000, "train", "pendulum", "--out", tmp_path, *arguments)
    assert result.returncode == 1
    assert "best.safetensors cannot be written" in result.stderr.splitlines()[-1]
    assert "Traceback" not in result.stderr


@pytest.mark.parametrize(
    ("arguments", "setting"),
    [
        (["ant", "envs=1024"], "envs=1024"),
        (["pendulum", "hidden=[8192, 8192, 8192]"], "hidden=[8192, 8192, 8192]"),
        (["pendulum", "memory_s=1e9", "train_s=1e9"], "memory_s=1e+09"),
    ],
)
def test_run_that_cannot_fit_in_memory_names_the_setting_and_writes_nothing(tmp_path, arguments, setting):
    result = run_with_limit(resource.RLIMIT_AS, 6 * 10**9, "train", *arguments, "--out", tmp_path / "run")
    assert (result.returncode, result.stderr.count("\n")) == (2, 1)
    assert f"of it for {setting}" in result.stderr
    assert not (tmp_path / "run").exists()


def test_escape_code_in_a_studys_name_is_refused_and_not_printed(tmp_path):
    (tmp_path / "study.yaml").write_text('grid: {task: [pendulum]}\nvariants: {"\\e[2J": {seed: 1}}')
    result = subprocess.run(
        [*ONTICK_COMMAND, "study", tmp_path / "study.yaml", "--out", tmp_path / "out"], capture_output=True
    )
    assert result.returncode == 2
    assert b"\x1b" not in result.stdout + result.stderr
