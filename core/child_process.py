"""Child processes that run one of ontick's modules, exchange typed messages, and end with their parent."""

import os
import subprocess
import sys
import threading
from collections.abc import Callable, Sequence
from multiprocessing.connection import Connection, Pipe
from typing import Any

import msgspec

_SINGLE_CORE_VARIABLES = {"PYTHON_CPU_COUNT": "1", "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}


def start_module(module_name: str, arguments: Sequence[str], **options: Any) -> subprocess.Popen[bytes]:
    """Run a module with a pipe as its standard input, which ends when this process does.

    The child has its own session, so a terminal's Ctrl-C reaches only the parent. `options` go to Popen.
    """
    command = [sys.executable, "-P", "-m", module_name, *arguments]
    return subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True, **options)


class MessageChannel:
    """One end of a duplex connection. Both methods raise EOFError or OSError once the other end is closed."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def send(self, message: object) -> None:
        """Send anything that msgspec can encode."""
        self._connection.send_bytes(msgspec.msgpack.encode(message))

    def receive[T](self, message_type: type[T]) -> T:
        """Block until a message arrives, and decode it as `message_type`."""
        return msgspec.msgpack.decode(self._connection.recv_bytes(), type=message_type)


class ChildProcess(MessageChannel):
    """The parent's side. The module calls `connect_to_parent`, and its output goes to standard error."""

    def __init__(self, module_name: str, *, single_core: bool = False) -> None:
        """With `single_core`, the child's libraries start no threads for other cores."""
        environment = os.environ | _SINGLE_CORE_VARIABLES if single_core else None
        parent_end, child_end = Pipe()
        super().__init__(parent_end)
        with child_end:
            descriptor = child_end.fileno()
            self.process = start_module(
                module_name, [str(descriptor)], stdout=2, pass_fds=[descriptor], env=environment
            )

    def request_exit(self) -> None:
        """Trigger the child's `on_exit_request`. It can still send messages."""
        assert self.process.stdin
        self.process.stdin.close()

    def close(self) -> None:
        """Ask the child to exit, and wait until it has."""
        self.request_exit()
        self._connection.close()
        self.process.wait()


def connect_to_parent(on_exit_request: Callable[[], None]) -> MessageChannel:
    """Return the child's side. A thread calls `on_exit_request` when the parent asks for it, or dies."""

    def wait_for_end_of_input() -> None:
        os.read(0, 1)
        on_exit_request()

    threading.Thread(target=wait_for_end_of_input, daemon=True).start()
    return MessageChannel(Connection(int(sys.argv[1])))
