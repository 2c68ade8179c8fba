"""The walkers' presets beside Stable-Baselines3. Every run has one core, and two run at once.

These take hours, so finished runs stay in build/walkers and are reused. Delete it to start afresh.
"""

import json
import statistics
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
from matplotlib.figure import Figure

import ontick
from benchmarks.common import print_line
from benchmarks.learning import compare_live_with_eval
from benchmarks.peer_comparison import run_peer_script
from ontick.analysis.report.plots import BLUE, GRAY, ORANGE, set_axes_labels
from ontick.analysis.run_logs import read_columns
from ontick.sim_bridge.tasks import registry
from tests.support import reference_evaluation
from tests.support.harness import REPOSITORY_ROOT, run_cli_json

CACHE_DIRECTORY = REPOSITORY_ROOT / "build/walkers"
EPISODE_COUNT = 20
COLORS = {"ontick": BLUE, "PPO": ORANGE, "SAC": GRAY}


def _load_or_compute(name, compute_result):
    path = CACHE_DIRECTORY / f"{name}.json"
    if not path.exists():
        CACHE_DIRECTORY.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(compute_result()))
    return json.loads(path.read_text())


def _train_cached(task, *overrides, config=None):
    name = "-".join((task, *overrides))
    return _load_or_compute(
        name,
        lambda: run_cli_json(
            "train", config or task, *overrides, "workers=1", "--out", CACHE_DIRECTORY / name
        ),
    )


def _get_ontick_result(task, *overrides):
    """Return the score in the reference environment, and the curve's [seconds, steps, mean return] rows."""
    policy = _train_cached(task, *overrides)["policy"]
    name = "-".join((task, *overrides))
    curve = read_columns(CACHE_DIRECTORY / name / "metrics.csv", "learn_s", "env_steps", "mean_return")
    score = _load_or_compute(
        f"{name}-score", lambda: reference_evaluation.score_policy(policy, task, EPISODE_COUNT)
    )
    return score, np.transpose(curve)


def _get_peer_result(task, algorithm):
    """A peer gets as long as ontick's first seed took. Its score is its best evaluation."""
    duration_s = _train_cached(task, "seed=0")["learn_s"]
    curve = _load_or_compute(
        f"{task}-{algorithm}",
        lambda: run_peer_script("walk.py", algorithm, reference_evaluation.REFERENCES[task], duration_s),
    )
    return max(score for _, _, score in curve), np.array(curve)


def _compare_learning_curves(task, seed_count, peers=()):
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(partial(_train_cached, task), [f"seed={seed}" for seed in range(seed_count)]))
        peer_results = {
            name: [run]
            for name, run in zip(peers, pool.map(partial(_get_peer_result, task), peers), strict=True)
        }
    ontick_results = [_get_ontick_result(task, f"seed={seed}") for seed in range(seed_count)]
    random_policy = _train_cached(task, "learner=random", "reach=1", "train_s=200", "evaluations=1")["policy"]
    print_line(f"random: {ontick.eval(random_policy).mean_return:.0f}")
    figure = Figure(figsize=(4.4, 3), layout="constrained")
    axes = figure.add_subplot()
    for name, group in ({"ontick": ontick_results} | peer_results).items():
        scores, curves = zip(*group, strict=True)
        duration_s, step_count, _ = np.median([curve[-1] for curve in curves], axis=0)
        print_line(
            f"{name}: {statistics.median(scores):.0f} {np.round(scores)};",
            f"{step_count:,.0f} steps, {duration_s:.0f} s",
        )
        if name in peers:
            crossing_times_s = [
                min(curve[curve[:, 2] >= scores[0], 0], default=np.inf) for _, curve in ontick_results
            ]
            time_fractions = np.round(np.divide(crossing_times_s, duration_s), 2)
            print_line(f"  ontick passes that score in {time_fractions} of the time")
        lines = [axes.plot(curve[:, 0] / 60, curve[:, 2], ".-", color=COLORS[name], lw=1) for curve in curves]
        lines[0][0].set_label(name)
    axes.set(xlim=0, ylim=0)
    axes.legend(frameon=False, ncols=3, loc="lower right", bbox_to_anchor=(1, 0.97), columnspacing=1)
    set_axes_labels(axes, task, "minutes on one core", "return")
    figure.savefig(REPOSITORY_ROOT / f"docs/curves-{task}.png", dpi=90)


def measure_ant():
    """Three seeds of the preset, and PPO and SAC for the same time. It draws docs/curves-ant.png."""
    _compare_learning_curves("ant", 3, ("PPO", "SAC"))


def measure_hopper():
    """Three seeds of the preset. It draws docs/curves-hopper.png."""
    _compare_learning_curves("hopper", 3)


def measure_walker2d():
    """Three seeds of the preset. It draws docs/curves-walker2d.png."""
    _compare_learning_curves("walker2d", 3)


def measure_humanoid():
    """One seed of the preset. It draws docs/curves-humanoid.png."""
    _compare_learning_curves("humanoid", 1)


def measure_spline_walkers():
    """Three seeds of `naf-spline` on the walkers whose presets use `dal`."""
    runs = [(task, seed) for task in ("walker2d", "ant") for seed in range(3)]

    def train_and_score(run):
        task, seed = run
        result = _train_cached(
            f"{task}-spline",
            f"seed={seed}",
            config=REPOSITORY_ROOT / f"benchmarks/configs/{task}-spline.yaml",
        )
        return result, reference_evaluation.score_policy(result["policy"], task, EPISODE_COUNT)

    with ThreadPoolExecutor(2) as pool:
        for (task, seed), (result, score) in zip(runs, pool.map(train_and_score, runs), strict=True):
            print_line(
                f"{task}, seed {seed}: {score:.0f}; {result['env_steps']:,} steps, {result['learn_s']:.0f} s"
            )


def measure_live_ant():
    """The shipped walker through the controller in real time, and one that was trained with a delay."""
    example_policy = REPOSITORY_ROOT / "examples/ant.onnx"
    print_returns = partial(compare_live_with_eval, live_episodes=2, episodes=10)
    delayed_policy = _train_cached("ant", "delay_s=0.033")["policy"]
    print_returns(example_policy, "at its own rate")
    print_returns(example_policy, "at 4 times that", rate_hz=4 * registry.load_task("ant").base_rate_hz)
    print_returns(example_policy, "with a delay", delay_s=0.033)
    print_returns(delayed_policy, "trained with it", delay_s=0.033)


BENCHMARKS = {
    "ant": measure_ant,
    "hopper": measure_hopper,
    "walker2d": measure_walker2d,
    "humanoid": measure_humanoid,
    "spline-walkers": measure_spline_walkers,
    "ant-live": measure_live_ant,
}
