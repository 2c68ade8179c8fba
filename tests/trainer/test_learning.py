import numpy as np
import onnxruntime
import pytest

import ontick
from ontick.trainer.learning.registry import LEARNERS
from ontick.trainer.storage.run_directory import RunDirectory
from tests.support import bimodal_task, reference_evaluation
from tests.support.harness import REPOSITORY_ROOT, run_cli_json
from tests.support.training import SHORT_TRAINING_CONFIG


@pytest.mark.parametrize(
    ("task", "threshold", "target_return"),
    [("pendulum", -200, None), ("cartpole", 475, 500), ("inverted-pendulum", 950, 999.9)],
)
def test_preset_solves_the_reference_environment_in_bare_onnxruntime(
    tmp_path, task, threshold, target_return
):
    policy = ontick.train(task, out=tmp_path, target_return=target_return).policy
    assert reference_evaluation.score_policy(policy, task, episodes=30) >= threshold


def test_pendulum_is_learned_at_twenty_times_its_rate(tmp_path):
    assert (
        ontick.eval(ontick.train("pendulum", out=tmp_path, rate_hz=400).policy, episodes=100).mean_return
        > -200
    )


def test_policy_trained_with_a_range_of_delays_has_twice_the_delay_margin(tmp_path):
    plain, delayed = (
        ontick.margin(
            ontick.train("cartpole", out=tmp_path / name, delay_s=delay_s).policy, maps=False
        ).max_delay_s
        for name, delay_s in (("plain", 0), ("delayed", [0, 0.2]))
    )
    assert delayed >= 2 * plain


def test_peaks_finds_the_higher_peak_and_naf_does_not(tmp_path):
    actions = {
        learner: bimodal_task.train_and_get_action(learner, 0, tmp_path / learner)
        for learner in ("naf-peaks", "naf")
    }
    assert (
        bimodal_task.compute_reward(actions["naf-peaks"]) > 0.9 > bimodal_task.compute_reward(actions["naf"])
    )


@pytest.mark.parametrize("learner", LEARNERS)
def test_learner_trains_exports_and_is_served_to_a_robot_with_several_joints(tmp_path, learner):
    settings = SHORT_TRAINING_CONFIG | {
        "hidden": [16],
        "envs": 1,
        "train_s": 8,
        "batch_size": 16,
        "priority": 0.6,
    }
    policy = ontick.train("hopper", out=tmp_path, learner=learner, **settings).policy
    shapes = {port.name: port.shape for port in onnxruntime.InferenceSession(policy).get_outputs()}
    discrete = LEARNERS[learner].is_discrete
    assert shapes == {"action": ["batch", 3]} | ({"choice": ["batch", 3]} if discrete else {})
    assert ontick.run(policy, clock="lockstep").returns == ontick.eval(policy, episodes=1).returns


@pytest.mark.parametrize("preset", ["as-published-ravi", "as-published-petridis"])
def test_as_published_runs_for_its_episodes_with_one_update_a_tick(tmp_path, preset):
    trained = ontick.train(preset, out=tmp_path, train_episodes=6, evaluations=2, eval_episodes=1)
    assert len((tmp_path / "episodes.csv").read_text().splitlines()) == 1 + 6
    assert trained.updates == trained.env_steps


def test_deploy_target_evaluates_and_exports_the_target_network(tmp_path):
    def train_and_score(name, **settings):
        # With only random actions, every run normalises its inputs alike.
        trained = ontick.train("pendulum", out=tmp_path / name, epsilon=1, **SHORT_TRAINING_CONFIG | settings)
        return trained.mean_return, ontick.eval(trained.policy, episodes=1).mean_return

    untrained = train_and_score("untrained", learning_rate=1e-30)
    assert train_and_score("target", target_every=10**6, deploy_target=True) == pytest.approx(untrained)
    assert train_and_score("learned", target_every=10**6) != pytest.approx(untrained)


def test_reach_narrows_the_actions_alike_in_training_and_in_the_file(tmp_path):
    trained = ontick.train(
        "pendulum", out=tmp_path, learner="dal", reach=0.25, delay_s=0.05, **SHORT_TRAINING_CONFIG
    )
    samples = np.random.default_rng(0).normal(0, 10, (500, 4)).astype(np.float32)
    inputs = {"observation": samples[:, :3], "history": samples[:, 3:]}
    (actions,) = onnxruntime.InferenceSession(trained.policy).run(["action"], inputs)
    sent = RunDirectory(tmp_path).load_checkpoint("best").arrays["sample_inputs"][:, 3]
    assert set(actions[:, 0]) == set(sent) == {-0.5, 0, 0.5}


def test_random_baseline_is_uniform_even_while_the_robot_rests(tmp_path):
    policy = ontick.train("pendulum", out=tmp_path, learner="random", **SHORT_TRAINING_CONFIG).policy
    resting = np.column_stack([np.ones((1000, 3)), np.linspace(0, 1, 1000)]).astype(np.float32)
    (actions,) = onnxruntime.InferenceSession(policy).run(None, {"observation": resting})
    assert abs(actions.mean()) < 0.25
    assert actions.std() == pytest.approx(4 / 12**0.5, rel=0.1)


def test_policy_learns_to_follow_drawn_commands_and_lockstep_draws_the_same(tmp_path, monkeypatch):
    monkeypatch.chdir(REPOSITORY_ROOT)
    task = "examples.cruise:TASK"
    policy = ontick.train("pendulum", task=task, out=tmp_path, train_s=400).policy
    scores = ontick.eval(policy, task=task, episodes=3)
    assert scores.mean_return > 250  # standing still gives 150
    assert ontick.run(policy, task=task, episodes=3, clock="lockstep").returns == scores.returns


def test_shipped_ant_walks_in_the_reference_environment():
    assert (
        reference_evaluation.score_policy(REPOSITORY_ROOT / "examples/ant.onnx", "ant", episodes=1) > 3100
    )  # standing gives 1,000


def test_gymnasium_id_trains_without_a_preset(tmp_path):
    arguments = [f"{key}={value}" for key, value in SHORT_TRAINING_CONFIG.items()]
    result = run_cli_json("train", "--task", "Pendulum-v1", *arguments, "--out", tmp_path)
    assert ontick.inspect(result["policy"]).task == "Pendulum-v1"
