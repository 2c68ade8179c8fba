"""python step.py ID STEPS: prints the mean time of a step in pybullet-envs-gymnasium, without resets."""

import sys
import time

import gymnasium
import numpy as np
import pybullet_envs_gymnasium  # noqa: F401

env = gymnasium.make(sys.argv[1], disable_env_checker=True).unwrapped
step_count = int(sys.argv[2])
total_s = 0.0
env.reset(seed=0)
for action in np.random.default_rng(0).uniform(-1, 1, (step_count, *env.action_space.shape)):
    start_s = time.perf_counter()
    terminated = env.step(action)[2]
    total_s += time.perf_counter() - start_s
    if terminated:
        env.reset()
print(f"\n{total_s / step_count}")
