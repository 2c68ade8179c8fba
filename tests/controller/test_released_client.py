"""`released_client.c` was written from the first release of the wire format. It must never be edited."""

import shutil
import subprocess
from pathlib import Path

import pytest

import ontick
from ontick import Channel, Command
from ontick.core.recording.reader import Recording
from ontick.core.recording.schema import Tick
from ontick.core.transport.endpoint import Endpoint
from tests.support.harness import wait_for_robot_status
from tests.support.policies import write_linear_policy
from tests.support.waiting import wait_until


@pytest.mark.realtime
@pytest.mark.skipif(
    not (shutil.which("gcc") and Path("/usr/include/zmq.h").exists()), reason="needs libzmq3-dev"
)
def test_released_c_client_holds_a_session_without_feedback(harness, tmp_path):
    client = tmp_path / "client"
    subprocess.run(["gcc", Path(__file__).with_name("released_client.c"), "-o", client, "-lzmq"], check=True)
    policy = write_linear_policy(
        tmp_path / "p.onnx",
        [[0], [2]],
        (Channel("speed", "m/s"),),
        (Channel("force", "N", -4, 4),),
        rate_hz=10,
        commands=(Command("vx", "m/s", -1, 1, default=0.5),),
    )
    controller = harness.serve(policy, "--record", tmp_path / "c.mcap")
    process = harness.start(client, Endpoint.parse(None))
    wait_for_robot_status("c-cart")
    assert ontick.arm() == "c-cart"
    armed_ticks = wait_for_robot_status("c-cart").ticks
    wait_until(lambda: wait_for_robot_status("c-cart").ticks > armed_ticks + 5)
    status = wait_for_robot_status("c-cart")
    assert (status.state, status.applied_action, status.read_p50_s) == ("running", None, None)
    assert ontick.stop() == ["c-cart"]
    controller.terminate()
    assert (process.wait(5), controller.wait(5)) == (0, 0)
    ticks = [record.content for record in Recording(tmp_path / "c.mcap") if isinstance(record.content, Tick)]
    assert ticks[-1].observation["speed"] > 0.2
    assert ontick.replay(tmp_path / "c.mcap").differing_ticks == 0
