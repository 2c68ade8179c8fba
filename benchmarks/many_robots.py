"""Minimal clients as a load. The arguments are `COUNT SECONDS [ENDPOINT]`, or `flood SECONDS`."""

import json
import select
import sys
import time

import zmq

from ontick.core.transport import protocol, sockets
from ontick.core.transport.endpoint import Endpoint
from ontick.core.transport.protocol import GuardState, MessageType
from ontick.core.transport.unix_socket import create_packet_socket
from tests.support.fake_robots import RawClient, encode_hello


def _connect_zeromq(endpoint):
    """Return a descriptor, and functions that send a frame and yield the queued ones."""
    socket = zmq.Context.instance().socket(zmq.DEALER)
    socket.linger = 0
    socket.connect(str(endpoint))
    events = int(zmq.EVENTS)

    def receive_frames():
        while zmq.backend.Socket.get(socket, events) & 1:
            yield sockets.receive_frame(socket)

    return socket.fileno(), lambda frame: sockets.send_frame(socket, frame), receive_frames


def _connect_unix(endpoint):
    socket = create_packet_socket()
    socket.setblocking(True)
    socket.connect(str(endpoint.path))
    return socket.fileno(), socket.send, lambda: [socket.recv(1024)]


def run_robots(robot_count, duration_s, endpoint_text=None):
    """Answer every request, and print the lowest and the mean rate at which the robots received actions."""
    endpoint = Endpoint.parse(endpoint_text)
    connect = _connect_zeromq if endpoint.uses_zeromq else _connect_unix
    epoll = select.epoll()
    clients = {}
    for session in range(robot_count):
        descriptor, send, receive_frames = connect(endpoint)
        clients[descriptor] = send, receive_frames
        epoll.register(descriptor, select.EPOLLIN)
        send(protocol.encode_message(MessageType.HELLO, session, encode_hello(f"robot-{session}")))
    action_counts = [0] * robot_count
    start_s = time.monotonic() + 1
    descriptors = list(clients)  # ZeroMQ signals a frame only after its socket has been found empty
    while (now_s := time.monotonic()) < start_s + duration_s:
        for descriptor in descriptors:
            send, receive_frames = clients[descriptor]
            for frame in receive_frames():
                _, message_type, _, _, session, sequence, _, _ = protocol.HEADER.unpack_from(frame)
                if message_type == MessageType.REQUEST:
                    header = protocol.HEADER.pack(
                        1, MessageType.OBSERVATION, GuardState.RUNNING, 1, session, sequence, 0, 0
                    )
                    send(header + bytes(4))
                elif message_type == MessageType.ACTION and now_s >= start_s:
                    action_counts[session] += 1
        descriptors = [descriptor for descriptor, _ in epoll.poll(0.1)]
    print(json.dumps([min(action_counts) / duration_s, sum(action_counts) / robot_count / duration_s]))


def flood_controller(duration_s):
    """Send observations as fast as the socket takes them."""
    client = RawClient()
    end_s = time.monotonic() + duration_s
    client.open_session("flooder")
    frame = protocol.encode_message(MessageType.OBSERVATION, client.session, bytes(4))
    while time.monotonic() < end_s:
        client.send_frames([frame] * 100)


if __name__ == "__main__":
    if sys.argv[1] == "flood":
        flood_controller(float(sys.argv[2]))
    else:
        run_robots(int(sys.argv[1]), float(sys.argv[2]), *sys.argv[3:])
