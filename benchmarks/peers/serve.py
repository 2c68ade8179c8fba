"""python serve.py STYLE (server|client) PORT MODEL: three common ways to serve a policy, with clients."""

import json
import sys
import time

import msgpack
import numpy as np

OBSERVATION_DIM = 28
TICK_COUNT = 3000
WARMUP_TICK_COUNT = 300
PERIOD_S = 1e-3


def encode_array(name, array):
    return msgpack.packb({name: {"data": array.tobytes(), "dtype": array.dtype.str, "shape": array.shape}})


def decode_array(name, message):
    entry = msgpack.unpackb(message)[name]
    return np.ndarray(entry["shape"], entry["dtype"], entry["data"])


def load_onnx_policy(model):
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model, options)
    return lambda observation: session.run(["action"], {"observation": observation[None]})[0][0]


def create_sb3_policy():
    import gymnasium
    import torch
    from stable_baselines3.td3.policies import TD3Policy

    torch.set_num_threads(1)
    spaces = gymnasium.spaces.Box(-9, 9, (OBSERVATION_DIM,)), gymnasium.spaces.Box(-1, 1, (8,))
    policy = TD3Policy(*spaces, lambda _: 0, net_arch=[200, 200])
    return lambda observation: policy.predict(observation, deterministic=True)[0]


def run_server(style, port, model):
    policy = create_sb3_policy() if style == "sb3" else load_onnx_policy(model)
    if style == "websocket":
        from websockets.sync.server import serve

        def handle_connection(connection):
            for message in connection:
                connection.send(encode_array("action", policy(decode_array("observation", message))))

        with serve(handle_connection, "127.0.0.1", int(port), compression=None) as server:
            print("ready", flush=True)
            server.serve_forever()
    import zmq

    socket = zmq.Context.instance().socket(zmq.REP)
    socket.bind(f"tcp://127.0.0.1:{port}")
    print("ready", flush=True)
    while True:
        socket.send(encode_array("action", policy(decode_array("observation", socket.recv()))))


def run_client(style, port, _):
    """The clock runs from before the observation is packed until the action is an array."""
    if style == "websocket":
        from websockets.sync.client import connect

        connection = connect(f"ws://127.0.0.1:{port}", compression=None, proxy=None).__enter__()
    else:
        import zmq

        connection = zmq.Context.instance().socket(zmq.REQ)
        connection.connect(f"tcp://127.0.0.1:{port}")
    observation = np.zeros(OBSERVATION_DIM, np.float32)
    latencies_s = []
    start_s = time.perf_counter()
    for _ in range(WARMUP_TICK_COUNT + TICK_COUNT):
        time.sleep(PERIOD_S - (time.perf_counter() - start_s) % PERIOD_S)
        send_time_s = time.perf_counter()
        connection.send(encode_array("observation", observation))
        decode_array("action", connection.recv())
        latencies_s.append(time.perf_counter() - send_time_s)
    connection.close()
    print(json.dumps(np.percentile(latencies_s[WARMUP_TICK_COUNT:], [50, 99]).tolist()))


if __name__ == "__main__":
    style, role, *arguments = sys.argv[1:]
    {"server": run_server, "client": run_client}[role](style, *arguments)
