"""A robot that does no work. It prints an empty line after warm-up, then JSON."""

import json
import sys
import threading
import time

import numpy as np

import ontick

WARM_UP_S = 0.3


class IdleRobot:
    """The clock runs from the end of `read` to the start of `apply`, so all of the guard is within it."""

    simulated = True

    def __init__(self, policy, duration_s, stop_event):
        contract = ontick.inspect(policy)
        self.observations, self.actions = contract.observations, contract.actions
        self._observation = np.zeros(len(self.observations), np.float32)
        self._duration_s = duration_s
        self._stop_event = stop_event
        self._start_s = None
        self._read_time_s = None
        self.apply_times_s = []
        self.latencies_s = []

    def read(self):
        self._read_time_s = time.perf_counter()
        return self._observation

    def apply(self, action):
        now_s = time.perf_counter()
        self._start_s = self._start_s or now_s + WARM_UP_S
        if self._start_s <= now_s:
            if not self.apply_times_s:
                print(flush=True)
            self.apply_times_s.append(now_s)
            self.latencies_s.append(now_s - self._read_time_s)
        if now_s > self._start_s + self._duration_s:
            self._stop_event.set()

    def stop(self, mode):
        pass


def main(policy, rate_hz, duration_s, **connection_options):
    """Run for `duration_s`, and print the latency's p50 and p99 and the fraction of missed ticks."""
    stop_event = threading.Event()
    robot = IdleRobot(policy, duration_s, stop_event)
    ontick.connect(robot, until=stop_event, start="engage", **connection_options)
    tick_count = round((robot.apply_times_s[-1] - robot.apply_times_s[0]) * rate_hz) + 1
    report = {
        "latency_s": np.percentile(robot.latencies_s, [50, 99]).tolist(),
        "missed_fraction": 1 - len(robot.apply_times_s) / tick_count,
    }
    print(json.dumps(report), flush=True)


if __name__ == "__main__":
    main(**json.loads(sys.argv[1]))
