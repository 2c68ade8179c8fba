import signal
import subprocess
from pathlib import Path

import pytest

from tests.support.harness import ONTICK_COMMAND
from tests.support.waiting import wait_until


@pytest.mark.realtime
def test_ctrl_c_while_the_controller_starts_gives_no_traceback_and_leaves_no_process(harness, delayed_run):
    process = harness.start(*ONTICK_COMMAND, "run", delayed_run / "policy.onnx", stderr=subprocess.PIPE)

    def find_controller():
        for pid in Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split():
            if b"ontick.api.controller_process" in Path(f"/proc/{pid}/cmdline").read_bytes():
                return int(pid)
        return None

    controller_pid = wait_until(find_controller)
    process.send_signal(signal.SIGINT)
    assert process.wait() == 1
    has_outlived_parent = Path(f"/proc/{controller_pid}").exists()
    assert process.stderr.read() == "error: interrupted\n"
    assert not has_outlived_parent
