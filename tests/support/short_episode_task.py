"""The PyBullet pendulum with episodes of one second, for tests that follow the wall clock."""

import dataclasses

from ontick.sim_bridge.tasks.inverted_pendulum import PERIOD_S, SINGLE

TASK = dataclasses.replace(SINGLE, episode_s=60 * PERIOD_S)
