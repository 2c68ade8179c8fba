"""Where a controller listens, and who can reach it there."""

import ipaddress
import os
import re
import socket
import stat
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from ..config.types import describe_field
from ..errors import BadInput

MAX_PATH_BYTES = 107 - len(".admin")
_ALL_INTERFACES = "0.0.0.0"

type EndpointSetting = Annotated[
    str | None,
    describe_field("ipc://PATH, unix://PATH or tcp://HOST:PORT; default: a socket for this user only"),
]


@dataclass(frozen=True)
class Endpoint:
    """An address: `path` for a Unix socket, or `host` and `port` for TCP."""

    path: Path | None = None
    host: str = ""
    port: int = 0
    uses_zeromq: bool = True

    @classmethod
    def parse(cls, text: str | None) -> Endpoint:
        """Parse ipc://PATH, unix://PATH or tcp://HOST:PORT. None is this user's default socket."""
        if text is None:
            return cls(get_runtime_directory() / "controller")
        # An abstract socket (ipc://@name) has no permissions, so any user could reach it.
        if local := re.fullmatch(r"(ipc|unix)://([^@*\0][^\0]*)", text):
            path = Path(local[2]).absolute()
            if len(os.fsencode(path)) > MAX_PATH_BYTES:
                raise BadInput(f"endpoint {text}: the path is past the limit of {MAX_PATH_BYTES} bytes")
            return cls(path, uses_zeromq=local[1] == "ipc")
        tcp = re.fullmatch(r"tcp://([\w.*-]+):(\d{1,5})", text, re.ASCII)
        if not tcp or not 0 < int(tcp[2]) < 65536:
            raise BadInput(f"endpoint {text!r} is neither ipc://PATH, unix://PATH nor tcp://HOST:PORT")
        return cls(host="127.0.0.1" if tcp[1] == "localhost" else tcp[1], port=int(tcp[2]))

    def __str__(self) -> str:
        if self.path:
            return f"{'ipc' if self.uses_zeromq else 'unix'}://{self.path}"
        return f"tcp://{self.host}:{self.port}"

    @property
    def is_local(self) -> bool:
        """Whether only this machine can reach it."""
        try:
            return bool(self.path) or ipaddress.ip_address(self.host).is_loopback
        except ValueError:
            return False

    @property
    def admin(self) -> Endpoint:
        """The owner-only socket on which the controller at this endpoint takes admin commands."""
        if self.path:
            return Endpoint(Path(f"{self.path}.admin"))
        host = _ALL_INTERFACES if self.host == "*" else self.host
        return Endpoint(get_runtime_directory() / f"tcp-{host}-{self.port}.admin")

    def find_admin_endpoint(self) -> Endpoint:
        """Return the owner-only socket of the controller that listens at this address, and of no other.

        Raises BadInput if the address is not a loopback one and none of this user's controllers has it.
        """
        if self.path or _is_listening(self.admin):
            return self.admin
        # A name lookup may be slow, so it needs a controller on this port to justify it.
        if any(get_runtime_directory().glob(f"tcp-*-{self.port}.admin")):
            with suppress(OSError, UnicodeError):
                address = socket.gethostbyname(self.host)
                hosts = [address, _ALL_INTERFACES] if _is_own_address(address) else []
                for host in hosts:
                    admin_endpoint = Endpoint(host=host, port=self.port).admin
                    if _is_listening(admin_endpoint):
                        return admin_endpoint
        if not self.is_local:
            raise BadInput(f"{self} is beyond this machine, which needs key and controller_key")
        return self.admin


def _is_listening(endpoint: Endpoint) -> bool:
    """A killed controller leaves its socket file behind, so the file's existence is not enough."""
    with socket.socket(socket.AF_UNIX) as probe:
        probe.settimeout(1)
        try:
            probe.connect(str(endpoint.path))
        except BlockingIOError, TimeoutError:  # its backlog is full
            return True
        except OSError:
            return False
    return True


def _is_own_address(address: str) -> bool:
    """Connecting a UDP socket sends nothing. Only a local destination is its own source address."""
    if ipaddress.ip_address(address).is_loopback:
        return True
    with socket.socket(type=socket.SOCK_DGRAM) as probe:
        probe.connect((address, 1))
        return bool(probe.getsockname()[0] == address)


def get_runtime_directory() -> Path:
    """Return this user's directory for sockets. It is the same in a shell, over SSH and under systemd."""
    directory = Path(os.environ.get("ONTICK_RUNTIME_DIR") or f"/tmp/ontick-{os.getuid()}")
    directory.mkdir(mode=0o700, exist_ok=True)
    status = directory.lstat()
    if not stat.S_ISDIR(status.st_mode) or status.st_uid != os.getuid() or status.st_mode & 0o077:
        raise BadInput(f"{directory} must be a directory that only its owner, this user, can open")
    return directory
