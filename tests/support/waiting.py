"""Polling with a timeout."""

import time


def wait_until(condition, timeout_s=20):
    """Return the first truthy result of `condition()`."""
    deadline_s = time.monotonic() + timeout_s
    while not (result := condition()):
        assert time.monotonic() < deadline_s, f"the condition was still false after {timeout_s} s"
        time.sleep(0.005)
    return result
