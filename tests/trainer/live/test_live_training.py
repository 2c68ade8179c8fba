"""The live learner on a robot in simulated time. The tutorial's test runs it in real time."""

import csv
from pathlib import Path

import numpy as np
import pytest

import ontick
from ontick import BadInput
from ontick.trainer.agent import Agent
from ontick.trainer.learning.onnx_learner import OnnxLearner
from ontick.trainer.live import loop
from ontick.trainer.live.train import train_on_robot
from ontick.trainer.storage.run_directory import RunDirectory
from tests.support.simulated_link import SimulatedLink
from tests.support.tracking_task import write_tracking_task
from tests.support.training import create_plan

SETTINGS = {
    "live": True,
    "warmup_s": 1,
    "evaluations": 2,
    "eval_episodes": 1,
    "hidden": [32, 32],
    "batch_size": 64,
}


class Killed(Exception):
    pass


def train_live(task_path, directory, on_progress=lambda *_: None, safe_ranges=None, **settings):
    plan = create_plan(task_path, **SETTINGS | settings)
    link = SimulatedLink(plan.task, plan.interface, safe_ranges)
    return train_on_robot(plan, RunDirectory(directory), link, resume=True, on_progress=on_progress), link


def test_robot_learns_to_follow_drawn_commands_and_is_left_with_the_export(tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "_MAX_UPDATING_S", 60)  # so that the machine's speed does not matter
    commands = {"goal": {"unit": "rad", "low": 0.5, "high": 0.7, "default": 0.6, "hold_s": 1}}
    task_path = write_tracking_task(tmp_path, commands=commands)
    result, link = train_live(task_path, tmp_path / "run", train_s=24)
    assert ontick.eval(result.policy, task=task_path).mean_return > -35  # resting at zero scores -60
    assert link.policy_paths[-1] == Path(result.policy)
    assert {path.name for path in (tmp_path / "run").glob("*.onnx")} == {"policy.onnx"}


def test_resumed_run_has_all_of_its_experience(tmp_path):
    task_path = write_tracking_task(tmp_path)
    step_counts = []

    def kill_learner(fraction, progress):
        step_counts.append(progress.decision_steps)
        if fraction > 0.4:
            raise Killed

    for _ in range(2):
        with pytest.raises(Killed):
            train_live(task_path, tmp_path / "run", kill_learner, train_s=8)
    steps_at_kill, steps_at_resume = step_counts[-2:]
    assert len(list((tmp_path / "run/recordings").iterdir())) == 2
    assert steps_at_resume >= steps_at_kill > 100


def test_export_before_the_first_step_has_many_inputs_to_choose_its_samples_from(tmp_path):
    plan = create_plan(write_tracking_task(tmp_path), **SETTINGS)
    agent = Agent(plan, OnnxLearner(plan), np.random.default_rng(0), np.zeros((0, plan.layout.width)))
    input_sums = np.repeat([[10], [0], [10]], plan.layout.input_dim, axis=1)
    agent.restore_checkpoint_arrays(agent.get_checkpoint_arrays() | {"normaliser": input_sums})
    assert len(np.unique(agent.get_checkpoint_arrays()["sample_inputs"], axis=0)) > 50


def test_fault_and_termination_each_end_the_episode(tmp_path):
    task_path = write_tracking_task(tmp_path, stay_within={"hinge": [-0.25, 9]})
    _, link = train_live(task_path, tmp_path / "run", safe_ranges={"hinge": (-9, 0.25)}, train_s=5, ou_std=1)
    assert link.fault_count
    assert link.stop_count
    with (tmp_path / "run/episodes.csv").open() as file:
        assert min(float(row["length_s"]) for row in csv.DictReader(file)) < 1


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"live": True, "learner": "dal"}, "needs a continuous learner"),
        ({"endpoint": "ipc://x"}, "add --live"),
    ],
)
def test_invalid_live_settings_are_refused(tmp_path, settings, message):
    with pytest.raises(BadInput, match=message):
        ontick.train(write_tracking_task(tmp_path), out=tmp_path / "run", **settings)
