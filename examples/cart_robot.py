"""A physical robot in outline. Its drive is simulated; put your own calls in its three methods."""

import logging
import time

import ontick


class Cart:
    """A 1 kg cart with viscous drag."""

    observations = (ontick.Channel("speed", "m/s", -3, 3),)  # outside this range, the guard stops it
    actions = (ontick.Channel("force", "N", -4, 4),)

    def __init__(self):
        self.speed = 0.0
        self.force = 0.0
        self.drag = 0.5
        self.last_read_s = time.monotonic()

    def read(self):
        """Return the value of each observation channel."""
        now_s = time.monotonic()
        elapsed_s = min(now_s - self.last_read_s, 0.05)
        self.speed += (self.force - self.drag * self.speed) * elapsed_s
        self.last_read_s = now_s
        return [self.speed]

    def apply(self, action):
        """Drive the motor with `action`, which has a value for each action channel."""
        self.force = float(action[0])
        self.drag = 0.5

    def stop(self, how):
        """Stop the motor in the mode `how`, until the next `apply`."""
        self.force = 0.0
        self.drag = {"coast": 0.5, "damp": 3, "brake": 10, "hold": 20}[how]


if __name__ == "__main__":
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    ontick.connect(Cart(), name="cart", start="ramp", stop="brake")
