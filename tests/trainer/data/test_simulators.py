import os
import signal
from pathlib import Path

import numpy as np
import pytest

import ontick
from ontick import OntickError
from ontick.trainer.storage.run_directory import RunDirectory
from tests.support.robot_models import format_lever, write_task

SETTINGS = {"train_s": 40, "warmup_s": 2, "batch_size": 16, "hidden": [16], "evaluations": 2}
CONDITIONS = {"delay_s": [0, 0.03], "noise_std": 0.01, "packet_loss": 0.1}


def list_worker_pids():
    pids = Path(f"/proc/self/task/{os.getpid()}/children").read_text().split()
    return [int(pid) for pid in pids if b"data.simulators" in Path(f"/proc/{pid}/cmdline").read_bytes()]


@pytest.mark.parametrize(
    ("task", "settings"),
    [
        ("hopper", {"envs": 7, "eval_episodes": 4, "rate_hz": 120, "train_s": 10}),
        ("quadruped", {"envs": 96, "eval_episodes": 1, "updates_per_s": 1}),
    ],
)
def test_any_number_of_workers_gives_the_same_run(tmp_path, task, settings):
    runs = []
    worker_counts = []
    for workers in (1, 3):
        worker_pids = set()
        result = ontick.train(
            task,
            out=tmp_path / str(workers),
            workers=workers,
            observe=lambda *_, pids=worker_pids: pids.update(list_worker_pids()),
            **SETTINGS | CONDITIONS | settings,
        )
        transitions = np.concatenate(list(RunDirectory(tmp_path / str(workers)).read_replay_buffer()))
        runs.append((result.mean_return, Path(result.policy).read_bytes(), transitions.tobytes()))
        worker_counts.append(len(worker_pids))
    assert worker_counts[0] == 0
    assert worker_counts[1] >= 3
    assert runs[0] == runs[1]
    assert not list_worker_pids()


def test_killed_worker_is_an_error_that_leaves_no_process(tmp_path):
    def kill_worker(*_):
        os.kill(list_worker_pids()[0], signal.SIGKILL)

    with pytest.raises(OntickError, match="a simulation worker died with status -9"):
        ontick.train(
            "hopper", out=tmp_path, workers=2, envs=4, eval_episodes=1, observe=kill_worker, **SETTINGS
        )
    assert not list_worker_pids()


def test_workers_error_reaches_the_caller(tmp_path):
    (tmp_path / "late_error.py").write_text(
        "def compute_reward(signals): return signals['time'][signals['time'] < 1.5]"
    )
    task_path = write_task(tmp_path, format_lever(), reward="late_error:compute_reward", episode_s=5)
    with pytest.raises(OntickError, match="must return one number a robot"):
        ontick.train(
            task_path,
            out=tmp_path / "run",
            workers=2,
            envs=64,
            eval_episodes=1,
            **SETTINGS | {"train_s": 400},
        )
