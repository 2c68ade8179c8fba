"""Scoring a policy file with nothing of ontick's: bare onnxruntime, in the reference environments."""

import os
from contextlib import closing

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import gymnasium as gym
import numpy as np
import onnxruntime
import pybullet_envs_gymnasium  # noqa: F401

REFERENCES = {
    "cartpole": "CartPole-v1",
    "acrobot": "Acrobot-v1",
    "mountain-car": "MountainCar-v0",
    "pendulum": "Pendulum-v1",
    "inverted-pendulum": "InvertedPendulumBulletEnv-v0",
    "inverted-double-pendulum": "InvertedDoublePendulumBulletEnv-v0",
    "hopper": "HopperBulletEnv-v0",
    "walker2d": "Walker2DBulletEnv-v0",
    "ant": "AntBulletEnv-v0",
    "humanoid": "HumanoidBulletEnv-v0",
}


def score_policy(policy, task, episodes):
    """Return the mean return from Gymnasium's seeds 0, 1, ..., which training never uses."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(policy, options)
    returns = np.zeros(episodes)
    with closing(gym.make(REFERENCES[task])) as env:
        output = "choice" if isinstance(env.action_space, gym.spaces.Discrete) else "action"
        for episode in range(episodes):
            observation, _ = env.reset(seed=episode)
            done = False
            while not done:
                action = session.run([output], {"observation": observation[None]})[0][0]
                observation, reward, terminated, truncated, _ = env.step(action)
                returns[episode] += reward
                done = terminated or truncated
    return returns.mean()
