"""Runs an emulated device, and the console through which a test inspects it and injects faults."""

import json
import select
import sys
import time
from collections import deque

POLL_INTERVAL_S = 0.004


def run_iteration(device, body, cable, other_inputs=()):
    """Wait for the next event and handle it. Return those of `other_inputs` that are readable."""
    timeout_s = min(POLL_INTERVAL_S, max(0.0, cable.get_next_delivery_s() - time.monotonic()))
    inputs = [cable.descriptor, *other_inputs] if cable.is_open else other_inputs
    readable, _, _ = select.select(inputs, [], [], timeout_s)
    cable.update_dtr()
    cable.deliver_due_replies()
    data = cable.receive()
    if data or timeout_s == POLL_INTERVAL_S:  # a physics step between two replies would delay the second
        body.advance_to_wall_clock()
    device.poll()
    if data:
        device.receive(data)
    return [stream for stream in other_inputs if stream in readable]


def run_forever(device, body, cable):
    """Each line of standard input is a JSON list: a method of `Console`, and its arguments."""
    console = Console(device, body, cable)
    inputs = [] if sys.stdin.isatty() else [sys.stdin]
    print("ready", flush=True)
    while True:
        if not run_iteration(device, body, cable, inputs):
            continue
        if line := sys.stdin.readline():
            method, *arguments = json.loads(line)
            print(json.dumps(getattr(console, method)(*arguments)), flush=True)
        else:
            inputs.clear()


class Console:
    """The commands that standard input accepts."""

    def __init__(self, device, body, cable):
        self._device = device
        self._body = body
        self._cable = cable
        self.set_error = device.set_error
        self.cycle_power = device.cycle_power

    def get_state(self, *signals):
        """Return the state of the cable and the device, and the values of the body's `signals`."""
        state = {"last_receive_s": self._cable.last_receive_s, "pending_faults": len(self._cable.faults)}
        return state | self._device.get_state() | {name: self._body[name] for name in signals}

    def inject_faults(self, faults, repeat_count):
        """Apply `faults`, repeated `repeat_count` times, to the next replies."""
        self._cable.faults = deque(faults * repeat_count)

    def set_cable_cut(self, is_cut):
        """Break or restore the wire between the adapter and the device."""
        self._cable.is_cut = is_cut
