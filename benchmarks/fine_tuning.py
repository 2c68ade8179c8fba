"""Fine-tuning on an identified task, beside training on the true parameters.

To reuse the cases of `benchmarks.identification`: python -m benchmarks.fine_tuning DIRECTORY [ROBOT ...]
"""

import fnmatch
import sys
import tempfile
from pathlib import Path

import ontick
from benchmarks import identification
from benchmarks.common import print_line
from ontick.core.config.yaml_loader import load_yaml
from ontick.core.policy.channels import get_names

EPISODE_COUNT = 32
_BASELINE_SETTINGS = {"learner": "random", "train_s": 2, "warmup_s": 1, "evaluations": 1, "eval_episodes": 1}


def train_once(task, directory, **settings):
    """Return the policy of the run in `directory`, which is trained unless it is there."""
    if not (directory / "policy.onnx").exists():
        ontick.train(task, out=directory, workers=1, resume=True, **settings)
    return directory / "policy.onnx"


def score_on_real_robot(robot_name, directory, policy):
    """Score in PyBullet with the hidden parameters, the delay, the noise and the quantization."""
    robot = identification.ROBOTS[robot_name]
    names = get_names(ontick.inspect(policy).observations)

    def expand_patterns(values):
        return {name: value for pattern, value in values.items() for name in fnmatch.filter(names, pattern)}

    return ontick.eval(
        policy,
        task=str(directory / "real.yaml"),
        episodes=EPISODE_COUNT,
        delay_s=load_yaml(directory / "real.yaml")["training"]["delay_s"],
        noise_std=expand_patterns(robot.noise_std),
        quantum=expand_patterns(robot.quanta),
    ).mean_return


def measure_case(robot_name, robot_directory, seed):
    directory = robot_directory / str(seed)
    if not (directory / "fit/task.yaml").exists():
        identification.prepare_case(robot_name, robot_directory, seed)
        identification.fit_case(directory)
    nominal_task = robot_directory / "nominal.yaml"
    nominal_policy = train_once(nominal_task, robot_directory / "run")
    policies = {
        "random": train_once(nominal_task, robot_directory / "random", **_BASELINE_SETTINGS),
        "nominal": nominal_policy,
        "fine-tuned": train_once(
            directory / "fit/task.yaml", directory / "tuned", init=nominal_policy, seed=seed
        ),
        "true": train_once(directory / "true.yaml", directory / "true", seed=seed),
    }
    returns = {name: score_on_real_robot(robot_name, directory, policy) for name, policy in policies.items()}
    score = (returns["fine-tuned"] - returns["random"]) / (returns["true"] - returns["random"])
    print_line(
        f"{robot_name} {seed}:",
        *(f"{name} {value:.1f}," for name, value in returns.items()),
        f"normalized score {score:.1%}",
    )


def measure_robots(directory, robot_names):
    for robot_name in robot_names:
        for seed in range(identification.SEED_COUNT):
            measure_case(robot_name, directory / robot_name, seed)


def measure_fine_tuning():
    """Returns on each hidden robot. The normalized score is 0 for a random policy, and 1 for the true one."""
    with tempfile.TemporaryDirectory() as directory:
        measure_robots(Path(directory), identification.list_available_robots())


BENCHMARKS = {"fine-tuning": measure_fine_tuning}

if __name__ == "__main__":
    measure_robots(Path(sys.argv[1]).resolve(), sys.argv[2:] or identification.list_available_robots())
