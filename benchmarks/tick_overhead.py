"""python -m benchmarks.tick_overhead DIRECTORY

The round trip of the G1 policy on `unix://`, beside a loop that has only the socket and the vendor's network.
`docs/sim-to-sim.md` lists the files of DIRECTORY.
"""

import multiprocessing
import select
import socket
import statistics
import sys
import time
from pathlib import Path

import numpy as np

import ontick
from benchmarks.common import open_harness, print_line
from benchmarks.peer_comparison import ROUND_COUNT, run_closed_loop
from ontick.core.policy.onnx_runtime import bind_buffers, open_session

RATE_HZ = 1000
DURATION_S = 3


def _receive_spinning(connection):
    while not select.select([connection], [], [], 0)[0]:
        pass
    return connection.recv(4096)


def _run_bare_server(connection, model_path):
    session = open_session(model_path.read_bytes())
    inputs, outputs = (
        {port.name: np.zeros((1, port.shape[1]), np.float32) for port in ports}
        for ports in (session.get_inputs(), session.get_outputs())
    )
    run_network = bind_buffers(session, inputs, outputs)
    (action,) = outputs.values()
    while _receive_spinning(connection):
        run_network()
        connection.send(action)


def measure_bare_round_trip_s(model_path):
    """Return the median, with both sides spinning, and no decoding, history or checks."""
    client, server = socket.socketpair(type=socket.SOCK_SEQPACKET)
    process = multiprocessing.Process(target=_run_bare_server, args=(server, model_path))
    process.start()
    durations_s = []
    with client, server:
        for _ in range(RATE_HZ * DURATION_S):
            time.sleep(1 / RATE_HZ - time.perf_counter() % (1 / RATE_HZ))
            start_s = time.perf_counter()
            client.send(bytes(400))
            _receive_spinning(client)
            durations_s.append(time.perf_counter() - start_s)
    process.join()
    return statistics.median(durations_s)


def main(directory):
    """Print both round trips, and the median of their differences over alternating rounds."""
    with open_harness() as harness:
        policy = harness.directory / "g1.onnx"
        ontick.adopt(
            directory / "policy.onnx",
            directory / "deploy.yaml",
            robot_model=directory / "scene_29dof.xml",
            task_out=harness.directory / "g1.yaml",
            out=policy,
        )
        endpoint = f"unix://{harness.directory}/controller"
        rounds_s = []
        for _ in range(ROUND_COUNT):
            result = run_closed_loop(
                harness, policy, RATE_HZ, DURATION_S, "--endpoint", endpoint, endpoint=endpoint
            )
            ontick_s = result.robot_report["latency_s"][0]
            bare_s = measure_bare_round_trip_s(directory / "policy.onnx")
            rounds_s.append((ontick_s, bare_s, ontick_s - bare_s))
    for name, values_s in zip(("ontick", "bare loop", "difference"), np.transpose(rounds_s), strict=True):
        print_line(f"{name:11}{np.median(values_s) * 1e6:5.0f} us of {np.round(values_s * 1e6)}")


if __name__ == "__main__":
    main(Path(sys.argv[1], "g1") if sys.argv[1:] else sys.exit(__doc__))
