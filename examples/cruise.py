"""A custom task with a set-point: a 1 kg cart that tracks a commanded speed."""

import numpy as np

import ontick


def step(state, action, dt_s, setpoints):
    """Advance [1, batch] states by `dt_s`. Return them, the rewards, and which episodes terminated."""
    speed = state[0] + (action[0] - 0.5 * state[0]) * dt_s
    reward = 1 - np.abs(speed - setpoints[0])
    terminated = np.zeros(len(dt_s), bool)
    return np.array([speed]), reward, terminated


TASK = ontick.Task(
    observations=(ontick.Channel("speed", "m/s"),),
    actions=(ontick.Channel("force", "N", -4, 4),),
    commands=(ontick.Command("vx", "m/s", -1, 1, default=0, hold_s=2),),
    tracked_signals={"vx": ontick.TrackedSignal("speed", "m/s")},
    base_rate_hz=50,
    episode_s=6,
    physics=ontick.Equations(start=lambda rng: rng.uniform(-1, 1, 1), step=step),
)
