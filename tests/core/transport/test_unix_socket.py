from contextlib import closing
from pathlib import Path

import pytest

from ontick.controller.network.unix_server import UnixServer
from ontick.core.transport.unix_socket import UnixClient


@pytest.fixture
def path(runtime_dir):
    return Path(runtime_dir, "socket")


def start_server(path):
    server = UnixServer()
    server.bind(path)
    return closing(server)


def receive_all(server):
    envelopes = []
    while server.has_frame():
        envelopes.append(server.receive())
    return list(filter(None, envelopes))


def test_last_frame_arrives_although_its_sender_closed_with_unread_frames(path):
    with start_server(path) as server, closing(UnixClient(path)) as client:
        client.send(b"hello")
        (envelope,) = receive_all(server)
        server.send(envelope.sender, b"never read")
        client.send(b"bye")
        client.close()
        assert [envelope.frame for envelope in receive_all(server)] == [b"bye"]


def test_client_queues_nothing_without_a_server_and_reconnects_to_the_next(path):
    with closing(UnixClient(path)) as client:
        for _ in range(2):
            assert not client.send(b"stale")
            with start_server(path) as server:
                assert client.send(b"fresh")
                assert [envelope.frame for envelope in receive_all(server)] == [b"fresh"]
            assert client.receive() is None
            assert client.fileno() == -1


def test_peer_that_does_not_read_blocks_nothing_and_one_that_floods_starves_nobody(path):
    with (
        start_server(path) as server,
        closing(UnixClient(path)) as flooder,
        closing(UnixClient(path)) as quiet,
    ):
        flooder.send(b"hello")
        (envelope,) = receive_all(server)
        for _ in range(5000):
            server.send(envelope.sender, bytes(1000))
        while flooder.send(b"flood"):
            pass
        quiet.send(b"quiet")
        assert b"quiet" in [server.receive().frame for _ in range(2)]
