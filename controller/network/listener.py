"""Binds the controller's two sockets, with authentication."""

import errno
import os
import resource
import socket as os_socket
import stat
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import zmq

from ...core.errors import BadInput, error_context
from ...core.files import acquire_file_lock
from ...core.transport.endpoint import Endpoint
from ...core.transport.interface import ServerTransport
from ...core.transport.sockets import LINGER_MS, Socket
from ..config import MAX_ROBOTS
from .keyring import ZAP_DOMAIN, Keyring
from .router_socket import RouterSocket
from .unix_server import UnixServer


class Listener:
    """`robot_socket` is the endpoint itself. `admin_socket` is an owner-only Unix socket without keys."""

    def __init__(self, endpoint: Endpoint, keys: str | None) -> None:
        if not (keys or endpoint.is_local):
            raise BadInput(f"{endpoint} reaches beyond this machine, which needs --keys (see 'ontick keys')")
        if keys and not endpoint.uses_zeromq:
            raise BadInput(f"{endpoint} is protected by its file's permissions, and takes no keys")
        keyring = Keyring(keys) if keys else None
        _raise_open_file_limit(2 * MAX_ROBOTS)
        with ExitStack() as self._stack, error_context(f"endpoint {endpoint}"):
            context: zmq.Context[Socket] = zmq.Context()
            self._stack.callback(context.term)
            if keyring:
                self._start_authenticator(context, keyring)
            self.robot_socket = self._bind_socket(context, endpoint, keyring)
            self.admin_socket = self._bind_socket(context, endpoint.admin, None)
            self._stack = self._stack.pop_all()

    def close(self) -> None:
        """Flush and close both sockets, and remove their files."""
        self._stack.close()

    def _start_authenticator(self, context: zmq.Context[Socket], keyring: Keyring) -> None:
        """Call this before the bind: with no authenticator running, CURVE admits anyone."""
        from zmq.auth.thread import ThreadAuthenticator

        authenticator = ThreadAuthenticator(context)
        authenticator.start()
        self._stack.callback(authenticator.stop)
        authenticator.configure_curve_callback(ZAP_DOMAIN, keyring)

    def _bind_socket(
        self, context: zmq.Context[Socket], endpoint: Endpoint, keyring: Keyring | None
    ) -> ServerTransport:
        if endpoint.path:
            _validate_socket_path(endpoint.path)
            self._stack.enter_context(
                acquire_file_lock(f"{endpoint.path}.lock", "in use by another controller")
            )
            self._stack.callback(endpoint.path.unlink, missing_ok=True)
        previous_umask = os.umask(0o177)
        try:
            if endpoint.path and not endpoint.uses_zeromq:
                server = self._stack.enter_context(closing(UnixServer()))
                server.bind(endpoint.path)
                return server
            router = RouterSocket(context, keyring)
            self._stack.callback(router.socket.close, LINGER_MS)
            router.socket.bind(str(endpoint))
            return router
        except zmq.ZMQError as error:
            raise BadInput(os.strerror(error.errno or 0).lower()) from None
        finally:
            os.umask(previous_umask)


def _raise_open_file_limit(count: int) -> None:
    """Allow `count` open files. Each robot's connection takes one, and the usual limit is 1,024."""
    soft_limit, hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft_limit, count), hard_limit))


def _validate_socket_path(path: Path) -> None:
    """Binding deletes whatever is at the path."""
    if not os.path.lexists(path):
        return
    if not stat.S_ISSOCK(path.lstat().st_mode):
        raise BadInput("a file that is not a socket is in the way")
    with os_socket.socket(os_socket.AF_UNIX) as probe:
        probe.settimeout(1)
        error_number = probe.connect_ex(str(path))
    if error_number in (0, errno.EPROTOTYPE):  # the second is a listener of another socket type
        raise BadInput("already in use")
    if error_number != errno.ECONNREFUSED:
        raise OSError(error_number, os.strerror(error_number))
