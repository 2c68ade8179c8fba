"""A `RobotLink` in simulated time, so that live learning can be tested and tuned without waiting."""

import dataclasses

import numpy as np

from ontick.core.arrays import ALL_ROWS
from ontick.core.pipeline.injection import Injection
from ontick.core.pipeline.pipeline import Pipeline
from ontick.core.policy.channels import get_names
from ontick.core.policy.onnx_policy import Policy
from ontick.core.recording.schema import Event, Record, Setup, Tick
from ontick.core.recording.stream import RecordBatch
from ontick.core.transport.protocol import Fault
from ontick.sim_bridge.environment.vector_env import VectorEnv

TICKS_PER_EXCHANGE = 5


class SimulatedLink:
    """Runs `task` without a time limit. After a fault or a stop, it resets the robot and arms it again."""

    def __init__(self, task, interface, safe_ranges=None, injection=None, seed=0):
        self._setup = Setup(interface, task.base_rate_hz, "controller", Injection())
        self._environment = VectorEnv(dataclasses.replace(task, episode_s=1e6), task.base_rate_hz, 1)
        self._pipeline = Pipeline(
            interface, task.base_rate_hz, 1, injection or Injection(), {}, draw_commands=False
        )
        self._safe_ranges = safe_ranges or {}
        self._rng = np.random.default_rng(seed)
        self._policy = None
        self._has_lease = False
        self._sequence = 0
        self._episode = 0
        self._tick = None
        self.fault_count = 0
        self.stop_count = 0
        self.policy_paths = []

    def exchange_records(self, exploration, setpoints):
        self._pipeline.start_exploration(0, exploration, self._rng)
        if not self._has_lease:
            self._has_lease = True
            joined = Event("joined", "robot", "1", observations=self._setup.interface.observations)
            return RecordBatch([Record(0, "robot", joined)], self._setup)
        if setpoints:
            self._pipeline.setpoints[0] = list(setpoints.values())
        messages = []
        while len(messages) < TICKS_PER_EXCHANGE and (not messages or self._tick is not None):
            messages += self._run_tick()
        return RecordBatch([Record(self._sequence, "robot", message) for message in messages])

    def swap_policy(self, path):
        self._policy = Policy.load(path)
        self.policy_paths.append(path)
        return True

    def stop_robot(self):
        self.stop_count += 1
        self._tick = None

    def _run_tick(self):
        interface = self._setup.interface
        if self._tick is None:
            self._episode += 1
            self._tick = 0
            seed = int(self._rng.integers(2**31))
            self._environment.reset(0, seed)
            self._pipeline.reset(0, seed, self._environment.get_observations()[0])
        self._sequence += 1
        observations = self._environment.get_observations()
        tick = Tick(
            session="1",
            episode=self._episode,
            sequence=self._sequence,
            robot_time_s=self._sequence / self._setup.rate_hz,
            latency_s=0,
            observation=name_values(interface.observations, observations),
        )
        if any(not low <= tick.observation[name] <= high for name, (low, high) in self._safe_ranges.items()):
            self.fault_count += 1
            self._tick = None
            return [Event("faulted", "robot", "1", Fault.OBSERVATION_OUT_OF_RANGE.label), tick]
        ticks = np.array([self._tick])
        inputs = self._pipeline.begin_tick(ALL_ROWS, ticks, observations, self._policy.contract)
        actions, delays_ns = self._pipeline.finish_tick(ALL_ROWS, ticks, self._policy(inputs)[0])
        tick.tick = self._tick
        tick.noisy_observation = name_values(interface.observations, inputs)
        tick.command = name_values(interface.commands, self._pipeline.setpoints)
        tick.sent_action = name_values(interface.actions, actions)
        self._environment.step(actions, delays_ns)
        self._tick += 1
        return [tick]


def name_values(channels, values):
    return dict(zip(get_names(channels), values[0].tolist(), strict=False))
