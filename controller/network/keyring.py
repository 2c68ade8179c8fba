"""The directory of keys that determines who may connect, and in which role."""

import os
import re
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path

import zmq.auth

from ...core.errors import BadInput, error_context
from ...core.files import PathLike
from ...core.transport.keys import KeyIdentity, load_key_pair, load_public_key

ZAP_DOMAIN = "ontick"


class Keyring:
    """The controller's own key pair, and the identities by their public keys."""

    def __init__(self, directory: PathLike) -> None:
        self.public_key, self.secret_key = load_key_pair(Path(directory, "controller.key_secret"))
        self.identities: dict[str, KeyIdentity] = {}
        for role in ("robots", "admins"):
            for file in sorted(Path(directory, role).glob("*.key")):
                key = load_public_key(file).decode()
                if key in self.identities:
                    raise BadInput(f"{file} is the same key as that of {self.identities[key].name!r}")
                self.identities[key] = KeyIdentity(role, file.stem)
        if not self.identities:
            raise BadInput(f"{directory} allows nobody; add a key with: ontick keys {directory} --robot NAME")

    def callback(self, domain: str, key: bytes) -> bool:
        """Return whether `key` may connect. pyzmq's authenticator calls this for each connection."""
        return key.decode() in self.identities


def create_keys(directory: PathLike, robots: Iterable[str] = (), admins: Iterable[str] = ()) -> list[Path]:
    """Add keys to `directory`, and the controller's own if it has none. Return the new secret files.

    A string is one name. An existing key is never replaced, and a failure leaves no new key file.
    """
    secret_paths = []
    for role, names in (("robots", robots), ("admins", admins)):
        for name in dict.fromkeys([names] if isinstance(names, str) else names):
            if not re.fullmatch(r"\w[\w.-]{0,63}", name, re.ASCII):
                raise BadInput(f"{name!r}: a key's name is up to 64 letters, digits, '_', '.' and '-'")
            secret_path = Path(directory, role, f"{name}.key_secret")
            for path in (secret_path.with_suffix(".key"), secret_path):
                if path.exists():
                    raise BadInput(f"{path} already exists")
            secret_paths.append(secret_path)
    controller_secret = Path(directory, "controller.key_secret")
    controller_public = controller_secret.with_suffix(".key")
    if controller_secret.exists():
        load_key_pair(controller_secret)
    if controller_public.exists():
        load_public_key(controller_public)
    elif not controller_secret.exists():
        secret_paths.insert(0, controller_secret)
    with error_context(directory), ExitStack() as rollback:
        for secret_path in secret_paths:
            _write_key_pair(secret_path, rollback)
        rollback.pop_all()
    return secret_paths


def _write_key_pair(secret_path: Path, rollback: ExitStack) -> None:
    paths = secret_path, secret_path.with_suffix(".key")
    previous_umask = os.umask(0o077)
    try:
        secret_path.parent.mkdir(parents=True, exist_ok=True)
        for path in paths:
            path.touch(exist_ok=False)
            rollback.callback(path.unlink, missing_ok=True)
    finally:
        os.umask(previous_umask)
    zmq.auth.create_certificates(secret_path.parent, secret_path.stem)
    for path in paths:
        with path.open("rb") as file:
            os.fsync(file.fileno())
