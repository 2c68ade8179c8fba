"""A one-step task whose reward has a low, broad peak at -0.5 and a high, narrow one at 0.6."""

import numpy as np

import ontick
from ontick.core.policy.onnx_policy import Policy

SETTINGS = {
    "task": "tests.support.bimodal_task:TASK",
    "train_s": 4000,
    "updates_per_s": 0.5,
    "epsilon": 1,
    "reward_scale": 1,
    "levels": 21,
}


def compute_reward(action):
    return 0.7 * np.exp(-(((action + 0.5) / 0.35) ** 2)) + np.exp(-(((action - 0.6) / 0.2) ** 2))


TASK = ontick.Task(
    observations=(ontick.Channel("nothing", "1"),),
    actions=(ontick.Channel("action", "1", -1, 1),),
    base_rate_hz=1,
    episode_s=1,
    physics=ontick.Equations(
        lambda _: np.zeros(1),
        lambda state, action, dt, _: (state, compute_reward(action[0]), np.ones(len(dt), bool)),
    ),
)


def train_and_get_action(learner, seed, directory):
    """Return the action that `learner` converges to."""
    policy = ontick.train(
        "pendulum", out=directory, learner=learner, seed=seed, evaluations=1, **SETTINGS
    ).policy
    return Policy.load(policy)(np.zeros((1, 1), np.float32))[0].item()
