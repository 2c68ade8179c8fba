"""The presets' scores. They were tuned on seeds from 100 up; these use seeds from 0 up."""

import itertools
import statistics
import tempfile

import numpy as np
import torch
from matplotlib.figure import Figure

import ontick
from benchmarks.common import print_line
from ontick.analysis.report.plots import BLUE, GRAY, ORANGE
from ontick.sim_bridge.tasks import registry
from ontick.trainer.networks.normalizer import InputScaling
from ontick.trainer.networks.q_network import QNetwork
from ontick.trainer.plan import TrainingPlan
from ontick.trainer.storage.run_directory import RunDirectory
from tests.support import bimodal_task, reference_evaluation
from tests.support.harness import REPOSITORY_ROOT

THRESHOLDS = {"pendulum": -200, "cartpole": 475, "inverted-pendulum": 950}


def _print_scores(label, scores, learning_times_s, threshold=None):
    summary = f"median {statistics.median(scores):.1f}"
    if threshold is not None:
        summary += f", {sum(score >= threshold for score in scores)} of {len(scores)} reach {threshold}"
    print_line(
        f"{label}: {summary}; {[round(score) for score in scores]};",
        f"learning takes {statistics.median(learning_times_s):.1f} s, at most {max(learning_times_s):.1f} s",
    )


def _score_preset(task, seed_count, episode_count):
    scores = []
    learning_times_s = []
    for seed in range(seed_count):
        with tempfile.TemporaryDirectory() as directory:
            result = ontick.train(task, out=directory, seed=seed)
            scores.append(reference_evaluation.score_policy(result.policy, task, episode_count))
            learning_times_s.append(result.learn_s)
    _print_scores(task, scores, learning_times_s, THRESHOLDS.get(task))


def measure_presets():
    """Exported files in bare onnxruntime, on the reference environments: 100 episodes, or 30 in PyBullet."""
    for task in THRESHOLDS:
        _score_preset(task, 10, 30 if task == "inverted-pendulum" else 100)
    for task in ("acrobot", "mountain-car", "inverted-double-pendulum"):
        _score_preset(task, 5, 30 if task == "inverted-double-pendulum" else 100)


def compare_live_with_eval(policy, label, live_episodes, episodes, **conditions):
    """Print the mean return under `conditions`, through the controller in real time and in process."""
    live = ontick.run(policy, episodes=live_episodes, **conditions)
    in_process = ontick.eval(policy, episodes=episodes, **conditions)
    print_line(
        f"{label}: {live.mean_return:.0f} over {live_episodes} live episodes,",
        f"{in_process.mean_return:.0f} over {episodes} in process",
    )


def measure_rates():
    """With nothing changed but rate_hz, scored at that rate by `eval` on fresh episodes."""
    for task, threshold in THRESHOLDS.items():
        base_hz = registry.load_task(task).base_rate_hz
        episodes = 20 if task == "inverted-pendulum" else 100
        results = {rate_hz: [] for rate_hz in (base_hz, 10 * base_hz, 1000)}
        for seed, rate_hz in itertools.product(range(5), results):  # interleaved, since times are compared
            with tempfile.TemporaryDirectory() as directory:
                result = ontick.train(task, out=directory, seed=seed, rate_hz=rate_hz)
                score = ontick.eval(result.policy, episodes=episodes).mean_return
                results[rate_hz].append((score, result.learn_s))
        for rate_hz, pairs in results.items():
            _print_scores(f"{task} at {rate_hz:.4g} Hz", *zip(*pairs, strict=True), threshold)


def measure_delayed_training():
    """Trained with a 60 ms delay and noise 0.01, and run so through the controller in real time."""
    conditions = {"delay_s": 0.06, "noise_std": 0.01}
    for task in ("cartpole", "inverted-pendulum"):
        for label, settings in (("trained with them", conditions), ("trained without", {})):
            with tempfile.TemporaryDirectory() as directory:
                policy = ontick.train(task, out=directory, **settings).policy
                compare_live_with_eval(
                    policy, f"{task}, {label}", live_episodes=5, episodes=100, **conditions
                )
                print_line(f"  without delay or noise {ontick.eval(policy).mean_return:.0f}")


def measure_bimodal_task():
    """The one-step task with two peaks. It also draws docs/heads.png."""
    for learner in ("naf-spline", "naf-peaks", "naf"):
        actions = []
        for seed in range(10):
            with tempfile.TemporaryDirectory() as directory:
                actions.append(bimodal_task.train_and_get_action(learner, seed, directory))
        higher_count = sum(bimodal_task.compute_reward(action) > 0.9 for action in actions)
        print_line(f"{learner}: {higher_count} of 10 higher; {np.round(actions, 2)}")
    _draw_heads()


def compare_continuous_heads():
    """Two pendulums' presets, and the same with `naf-spline` and its own exploration, on three seeds."""
    spline_settings = {"learner": "naf-spline", "epsilon": 0, "ou_std": 0, "boltzmann_std": 0.35, "eta": 0.7}
    for task in ("pendulum", "inverted-pendulum"):
        for name, settings in (("naf-peaks", {}), ("naf-spline", spline_settings)):
            results = []
            for seed in range(3):
                with tempfile.TemporaryDirectory() as directory:
                    result = ontick.train(task, out=directory, seed=seed, **settings)
                    results.append((ontick.eval(result.policy).mean_return, result.learn_s))
            scores, durations_s = np.transpose(results)
            print_line(f"{task}, {name}: {np.round(scores)}, median {np.median(durations_s):.1f} s")


def _draw_heads():
    learners = [
        "naf",
        "naf-quadratic-mean",
        "naf-quadratic-max",
        "naf-peaks",
        "naf-spline",
        "naf-rbf-mean",
        "naf-rbf-max",
        "dal",
    ]
    figure = Figure(figsize=(12, 5), layout="constrained")
    actions = torch.linspace(-1, 1, 400)[:, None]
    for axes, learner in zip(figure.subplots(2, 4, sharex=True, sharey=True).flat, learners, strict=True):
        with tempfile.TemporaryDirectory() as directory:
            deployed_action = bimodal_task.train_and_get_action(learner, 0, directory)
            run_directory = RunDirectory(directory)
            network = QNetwork(TrainingPlan.from_config(run_directory.load_config()))
            weights = torch.tensor(run_directory.load_checkpoint("best").arrays["weights"])
        named_weights = network.unflatten_weights(weights)
        outputs = network.compute_outputs(named_weights, InputScaling(0, 1), torch.zeros_like(actions))
        axes.plot(
            actions, bimodal_task.compute_reward(actions.numpy()) - 1, color=GRAY, label="true advantage"
        )
        axes.plot(actions, network.head.compute_advantage(outputs, actions), color=BLUE, label="learned")
        axes.axvline(deployed_action, color=ORANGE, linestyle="--", label="deployed action")
        axes.set(title=learner, ylim=(-1.9, 0.1), xlabel="action", ylabel="A(s, a)")
        axes.label_outer()
    figure.axes[0].legend(frameon=False, loc="lower left")
    figure.savefig(REPOSITORY_ROOT / "docs/heads.png", dpi=90)


BENCHMARKS = {
    "presets": measure_presets,
    "rates": measure_rates,
    "delayed": measure_delayed_training,
    "heads": compare_continuous_heads,
    "peaks": measure_bimodal_task,
}
