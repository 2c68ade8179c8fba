"""Training on a task file: derived defaults, increments, smoothness, limits and clocks."""

from contextlib import closing

import numpy as np
import onnxruntime
import pytest

import ontick
from ontick import BadInput
from ontick.analysis.evaluator import Evaluator, Scenario
from ontick.core.pipeline.seeding import SeedNamespace, derive_episode_seed
from ontick.core.policy.onnx_policy import Actor, Policy
from ontick.sim_bridge.tasks.registry import load_task
from ontick.trainer.data.collector import SimulationCollector
from ontick.trainer.data.experience import ExplorationLevel
from ontick.trainer.learning.onnx_learner import OnnxLearner
from ontick.trainer.presets import resolve_config
from ontick.trainer.storage.run_directory import RunDirectory
from tests.support.tracking_task import write_tracking_task
from tests.support.training import SHORT_TRAINING_CONFIG, create_plan


def test_task_file_without_a_training_section_learns_to_settle_on_its_goal(tmp_path):
    task_path = write_tracking_task(tmp_path)
    policy = ontick.train(task_path, out=tmp_path / "run", train_s=800, evaluations=1, workers=1).policy
    ontick.eval(policy, task=task_path, episodes=16, trajectory=tmp_path / "trajectory.csv")
    table = np.genfromtxt(tmp_path / "trajectory.csv", delimiter=",", names=True)
    settled = table[(table["time_s"] - 1e-6) % 1 > 0.8]
    assert np.abs(settled["hinge"] - settled["goal"]).mean() < 0.02  # resting at zero gives 0.5
    assert np.sqrt(np.mean(settled["hinge_velocity"] ** 2)) < 0.05


def test_derived_settings_do_not_depend_on_the_rewards_unit(tmp_path):
    small = resolve_config(write_tracking_task(tmp_path, weight=-1), {})
    large = resolve_config(write_tracking_task(tmp_path, weight=-1000), {})
    assert large.reward_scale == pytest.approx(small.reward_scale / 1000)
    assert large.end_penalty == pytest.approx(small.end_penalty * 1000)
    assert large.action_rate_penalty == small.action_rate_penalty > 0
    assert small.max_increment == {"hinge": 0.3}


def test_termination_is_penalized_only_if_rewards_are_negative(tmp_path):
    assert resolve_config(write_tracking_task(tmp_path), {}).end_penalty > 1
    assert resolve_config(write_tracking_task(tmp_path, alive=5), {}).end_penalty == 0


def test_given_keys_override_derived_ones_and_another_learner_takes_none(tmp_path):
    task_path = write_tracking_task(tmp_path, training={"learner": "naf-spline", "discount_s": 3})
    config = resolve_config(task_path, {"envs": 5})
    assert (config.learner, config.discount_s, config.envs, config.optimiser) == ("naf-spline", 3, 5, "muon")
    config = resolve_config(task_path, {"learner": "naf-peaks"})
    assert (config.discount_s, config.optimiser, config.max_increment) == (3, "adam", None)


def test_override_adjusts_the_derived_settings_unless_only_other_learners_have_its_key(tmp_path):
    task_path = write_tracking_task(tmp_path, training={"train_s": 500, "delay_s": 0.01})
    config = resolve_config(task_path, {"eta": 0.5})
    assert (config.learner, config.eta, config.optimiser) == ("naf-spline", 0.5, "muon")
    assert create_plan(task_path, modes=2).config.learner == "naf-peaks"


def test_file_that_tunes_settings_and_names_no_learner_keeps_the_plain_defaults(tmp_path):
    config = create_plan(write_tracking_task(tmp_path, training={"epsilon": 0.3})).config
    assert (config.learner, config.envs, config.max_increment) == ("naf-peaks", 16, None)


def test_exported_increment_stays_near_the_observed_position_and_within_the_bounds(tmp_path):
    policy = ontick.train(
        write_tracking_task(tmp_path), out=tmp_path / "run", learner="naf-spline", **SHORT_TRAINING_CONFIG
    ).policy
    inputs = np.random.default_rng(0).uniform(-1.7, 1.7, (500, 4)).astype(np.float32)
    ports = {"observation": inputs[:, :3], "history": inputs[:, 3:]}
    (actions,) = onnxruntime.InferenceSession(policy).run(None, ports)
    assert 0.05 < np.abs(actions - inputs[:, :1]).max() <= 0.3 + 1e-6
    assert np.abs(actions).max() == 1.5


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"max_increment": 0.1}, "max_increment: no action is a position target"),
        ({"max_increment": {"torque": 0.1}}, "'torque' is not a position target"),
        ({"max_increment": {"torq": 0.1}}, "did you mean 'torque'"),
        ({"limits": {"torq": {"low": 0}}}, "limits: unknown channel 'torq'"),
        ({"boltzmann_std": 0.2}, "needs learner=naf-spline, got naf-peaks"),
    ],
)
def test_setting_that_does_not_fit_the_task_is_rejected(settings, message):
    with pytest.raises(BadInput, match=message):
        create_plan("pendulum", **settings)


def test_action_rate_penalty_reaches_the_learner_and_not_the_scores():
    plan = create_plan("cartpole", action_rate_penalty=0.1, reward_scale=1, horizon_s=0, envs=1)
    with closing(SimulationCollector(plan, OnnxLearner(plan), np.random.default_rng(0))) as collector:
        steps = [collector.collect_step(ExplorationLevel(epsilon=1)) for _ in range(200)]
    transitions = plan.layout.split_columns(np.vstack([step.transitions for step in steps]))
    previous_forces = transitions.inputs[:, -1:]
    is_reversal = previous_forces * transitions.actions < 0
    np.testing.assert_allclose(transitions.rewards, np.where(is_reversal, 0.6, 1), atol=1e-6)
    returns, lengths_s = np.transpose([episode for step in steps for episode in step.episodes])
    np.testing.assert_allclose(returns, 50 * lengths_s)


def test_policy_learns_under_a_slew_limit_and_observes_the_limited_action(tmp_path):
    settings = SHORT_TRAINING_CONFIG | {"limits": {"torque": {"slew_per_s": 2}}, "horizon_s": 0}
    result = ontick.train("pendulum", out=tmp_path, **settings)
    rows = np.concatenate(list(RunDirectory(tmp_path).read_replay_buffer()))
    transitions = create_plan("pendulum", **settings).layout.split_columns(rows)
    changes = transitions.next_inputs[:, -1] - transitions.inputs[:, -1]
    assert np.abs(changes).max() == pytest.approx(2 * 0.05, abs=1e-5)
    assert ontick.inspect(result.policy).history.count == 1


def test_max_wall_s_ends_the_run_with_a_policy_and_resume_continues_it(tmp_path):
    settings = SHORT_TRAINING_CONFIG | {"train_s": 1e6}
    first = ontick.train("pendulum", out=tmp_path, max_wall_s=0.2, **settings)
    second = ontick.train("pendulum", out=tmp_path, resume=True, max_wall_s=first.learn_s + 0.2, **settings)
    assert 0 < first.env_steps < second.env_steps < 1e6
    assert ontick.inspect(second.policy).task == "pendulum"


def test_policy_keeps_a_tasks_clock_itself_and_is_continuous_where_it_wraps(tmp_path):
    task_path = write_tracking_task(
        tmp_path,
        commands={},
        clocks={"gait": {"period_s": 1, "policy_input": True}},
        reward=[
            {"of": "hinge", "target": "gait_swing", "target_scale": 0.5, "shape": "absolute", "weight": -1}
        ],
    )
    policy = ontick.train(task_path, out=tmp_path / "run", train_s=500, evaluations=1, workers=1).policy
    scores = ontick.eval(policy, task=task_path, episodes=1)
    assert scores.mean_return > -5  # resting at zero gives -16
    assert ontick.run(policy, task=task_path, clock="lockstep").returns == scores.returns
    ports = {"observation": np.float32([[0, 0, 0], [0, 0, 0.99999]]), "history": np.zeros((2, 1), np.float32)}
    (actions,) = onnxruntime.InferenceSession(policy).run(None, ports)
    assert actions[0] == pytest.approx(actions[1], abs=1e-3)


def test_run_ends_once_its_evaluations_stall_and_can_be_extended(tmp_path):
    task_path = write_tracking_task(tmp_path, reward=[], alive=1, episode_s=0.2)
    settings = SHORT_TRAINING_CONFIG | {"evaluations": 20, "max_stalled_evaluations": 3}
    ontick.train(task_path, out=tmp_path / "run", **settings)
    metrics = np.genfromtxt(tmp_path / "run/metrics.csv", delimiter=",", names=True)
    assert metrics["mean_return"] == pytest.approx([10] * 4)
    extended = ontick.train(
        task_path, out=tmp_path / "run", resume=True, **settings | {"train_s": 2 * settings["train_s"]}
    )
    assert extended.env_steps > 2 * metrics["env_steps"][-1]


def test_evaluation_that_overlaps_with_training_scores_the_weights_at_its_start(tmp_path):
    settings = {"train_s": 200, "warmup_s": 20, "envs": 8, "evaluations": 4, "target_return": -1e6}
    task_path = write_tracking_task(tmp_path)
    result = ontick.train(task_path, out=tmp_path / "run", eval_episodes=3, **settings)
    metrics = np.genfromtxt(tmp_path / "run/metrics.csv", delimiter=",", names=True, ndmin=1)
    assert result.updates > metrics["updates"][0] > 0
    policy = Policy.load(result.policy)
    seeds = [derive_episode_seed(0, SeedNamespace.VALIDATION, index) for index in range(3)]
    with closing(Evaluator(Scenario(load_task(str(task_path)), 50), policy.contract, 3)) as evaluator:
        returns, _ = evaluator.run_episodes(Actor(policy, 3), seeds)
    assert result.mean_return == pytest.approx(returns.mean(), rel=1e-4)
