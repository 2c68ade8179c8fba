"""CURVE keys, in ZeroMQ's certificate files: NAME.key is public, and NAME.key_secret is secret."""

from contextlib import suppress
from pathlib import Path
from typing import Annotated, Literal, NamedTuple

import zmq.auth
from zmq.utils import z85

from ..config.types import Settings, describe_field
from ..errors import BadInput, error_context
from ..files import PathLike
from .endpoint import EndpointSetting

_KEY_BYTES = 32


class ConnectionConfig(Settings, frozen=True, kw_only=True):
    """How a robot or an admin connects to a controller."""

    endpoint: EndpointSetting = None
    key: Annotated[str | None, describe_field("this side's NAME.key_secret file, for CURVE")] = None
    controller_key: Annotated[str | None, describe_field("the controller's public .key file, for CURVE")] = (
        None
    )

    def __post_init__(self) -> None:
        if (self.key is None) != (self.controller_key is None):
            raise BadInput(f"key and controller_key go together, got only {self.key or self.controller_key}")


class KeyIdentity(NamedTuple):
    """A key's role is the directory of its public file, and its name is that file's."""

    role: Literal["robots", "admins"]
    name: str


def load_public_key(path: PathLike) -> bytes:
    """Return the Z85-encoded public key in either kind of key file."""
    public_key, _ = _load_certificate(path)
    return public_key


def load_key_pair(path: PathLike) -> tuple[bytes, bytes]:
    """Return the public and the secret key in a NAME.key_secret file that only its owner can read."""
    public_key, secret_key = _load_certificate(path)
    if secret_key is None:
        raise BadInput(f"{path} holds no secret key; give the .key_secret file")
    if Path(path).stat().st_mode & 0o077:
        raise BadInput(f"other users can read {path}; run: chmod 600 {path}")
    return public_key, secret_key


def _load_certificate(path: PathLike) -> tuple[bytes, bytes | None]:
    with error_context(path):
        Path(path).stat()
        with suppress(ValueError, KeyError, IndexError, OverflowError):
            keys = zmq.auth.load_certificate(path)
            if all(len(z85.decode(key)) == _KEY_BYTES for key in keys if key is not None):
                return keys
        raise BadInput("not a key file from 'ontick keys'")
