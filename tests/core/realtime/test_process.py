"""A control loop leaves its process as it found it, and lets it exit."""

import gc
import os
import signal
import sys
import threading
from contextlib import ExitStack, suppress
from logging.handlers import BufferingHandler

import pytest

from ontick.core.logger import logger
from ontick.core.realtime.process import realtime_context
from tests.support.harness import ONTICK_COMMAND
from tests.support.waiting import wait_until


def start_loop_thread(stack):
    """Enter `realtime_context` in a new thread. Return the function that exits it."""
    has_entered = threading.Event()
    stop = threading.Event()

    def run_loop():
        with realtime_context(stop):
            has_entered.set()
            stop.wait(20)

    def stop_thread():
        stop.set()
        thread.join()

    thread = threading.Thread(target=run_loop)
    thread.start()
    stack.callback(stop_thread)
    assert has_entered.wait(20)
    return stop_thread


def test_overlapping_loops_restore_logging_and_the_switch_interval(monkeypatch):
    handler = BufferingHandler(10)
    monkeypatch.setattr(logger, "handlers", [handler])
    switch_interval_s = sys.getswitchinterval()
    with ExitStack() as stack:
        stop_first_loop = start_loop_thread(stack)
        start_loop_thread(stack)
        stop_first_loop()
        logger.warning("during the second loop")
        assert sys.getswitchinterval() < switch_interval_s
    logger.warning("after both")
    assert [record.getMessage() for record in handler.buffer] == ["during the second loop", "after both"]
    assert sys.getswitchinterval() == pytest.approx(switch_interval_s, abs=2e-6)
    assert gc.get_freeze_count() == 0


def test_objects_that_the_caller_froze_stay_frozen():
    with ExitStack() as stack:
        gc.freeze()
        stack.callback(gc.unfreeze)
        with realtime_context(threading.Event()):
            pass
        assert gc.get_freeze_count() > 0


@pytest.mark.realtime
@pytest.mark.parametrize(
    ("streams", "expected_status"), [(["stderr"], 0), (["stderr", "stdout"], -signal.SIGTERM)]
)
def test_process_with_blocked_output_exits_on_sigterm(harness, streams, expected_status):
    read_fd, write_fd = os.pipe()
    harness.callback(os.close, read_fd)
    harness.callback(os.close, write_fd)
    os.set_blocking(write_fd, False)
    with suppress(BlockingIOError):
        while True:
            os.write(write_fd, bytes(4096))
    os.set_blocking(write_fd, True)
    process = harness.start(*ONTICK_COMMAND, "serve", harness.echo_policy, **dict.fromkeys(streams, write_fd))
    robot = harness.connect()
    wait_until(lambda: len(robot.reads) > 20)  # more than its start-up takes, so the controller is serving
    process.terminate()
    assert process.wait(15) == expected_status
