"""Admin commands. `connection_options` are `endpoint`, and for CURVE `key` and `controller_key`."""

import threading
import time
from collections.abc import Iterable, Mapping
from contextlib import closing
from pathlib import Path
from typing import Any

from ontick.controller.admin.client import AdminClient, Status
from ontick.controller.network.keyring import create_keys
from ontick.core.config.conversion import convert_settings
from ontick.core.errors import BadInput
from ontick.core.files import PathLike
from ontick.core.realtime.process import stop_on_signals
from ontick.core.transport.keys import ConnectionConfig
from ontick.robot_bridge.drivers.dds.follow_config import FollowConfig

_COMMAND_INTERVAL_S = 0.05


def status(**connection_options: Any) -> Status:
    """Return the controller's policy and timing, and each robot's state, timing and last fault.

    - `connection_options`: keys of `ConnectionConfig`, such as `endpoint`.

    Raises `BadInput` for an invalid option, and `OntickError` if no controller answers.
    """
    with _open_client(connection_options) as client:
        return client.get_status()


def arm(robot: str | None = None, **connection_options: Any) -> str:
    """Let one robot move for its current session, and return its name.

    - `robot`: its name or session. It may be omitted if only one robot is connected.
    - `connection_options`: keys of `ConnectionConfig`, such as `endpoint`.

    Raises `BadInput` unless `robot` identifies exactly one robot. Raises `OntickError` if no controller
    answers, no robot is connected, or the robot does not arm.
    """
    with _open_client(connection_options) as client:
        return client.arm_robot(robot)


def stop(robot: str | None = None, *, dismiss: bool = False, **connection_options: Any) -> list[str]:
    """Stop robots, and return their names once each has acknowledged.

    - `robot`: a name or a session. The default is all robots.
    - `dismiss`: declare that `robot`, which was lost while armed and so cannot acknowledge, is at rest. It is
      removed from the controller's list, and its name is not among those returned.
    - `connection_options`: keys of `ConnectionConfig`, such as `endpoint`.

    Raises `BadInput` for an unknown `robot`, and `OntickError` if the controller or a robot does not answer.
    """
    with _open_client(connection_options) as client:
        return client.dismiss_robot(robot)[1] if dismiss else client.stop_robots(robot)


def swap(policy: PathLike, **connection_options: Any) -> None:
    """Replace the controller's policy between two ticks.

    - `policy`: the path of a policy file on the controller's machine.
    - `connection_options`: keys of `ConnectionConfig`, such as `endpoint`.

    Raises `BadInput` if the controller rejects the file, and `OntickError` if it does not answer.
    """
    with _open_client(connection_options) as client:
        client.swap_policy(policy)


def command(
    values: Mapping[str, float] | Iterable[Mapping[str, float]] | None = None,
    *,
    robot: str | None = None,
    duration_s: float | None = 0,
    follow: Mapping[str, Any] | None = None,
    **connection_options: Any,
) -> None:
    """Send set-points to robots. They return to their defaults once they are stale.

    - `values`: set-points by command name. An iterable of such mappings, such as a generator that reads a
      joystick, is sent as fast as it yields.
    - `robot`: a name or a session. The default is all robots.
    - `duration_s`: how long to repeat a single mapping. 0 sends it once; None repeats until interrupted.
    - `follow`: in place of `values`, keys of `FollowConfig`, such as `{"twist": "/cmd_vel"}`. That source is
      followed for `duration_s`, or until interrupted if that is 0 or None.
    - `connection_options`: keys of `ConnectionConfig`, such as `endpoint`.

    Raises `BadInput` for an unknown command name or a negative `duration_s`, and `OntickError` if no
    controller answers.
    """
    if duration_s is not None and not duration_s >= 0:
        raise BadInput(f"duration_s: expected 0 or more, got {duration_s}")
    if (values is None) == (follow is None):
        raise BadInput("expected either set-points or a source to follow")
    with _open_client(connection_options) as client:
        if values is None:
            from ontick.api.follow import follow_source  # it loads NumPy, which other admin commands do not

            follow_source(client, convert_settings(follow or {}, FollowConfig), robot, duration_s)
            return
        for setpoints in _repeat_values(values, duration_s) if isinstance(values, Mapping) else values:
            client.send_setpoints(convert_settings(setpoints, dict[str, float]), robot)


def keys(folder: PathLike, *, robots: Iterable[str] = (), admins: Iterable[str] = ()) -> list[Path]:
    """Create CURVE key pairs for a network endpoint, and return the paths of the new secret keys.

    - `folder`: the key directory, which `serve` takes as `keys`. It gets a controller key if it has none.
    - `robots`, `admins`: one name or several, each of which gets a key pair.

    Raises `BadInput` if a name is invalid or already has a key.
    """
    return create_keys(folder, robots, admins)


def _open_client(connection_options: dict[str, Any]) -> closing[AdminClient]:
    return closing(AdminClient(convert_settings(connection_options, ConnectionConfig)))


def _repeat_values(values: Mapping[str, float], duration_s: float | None) -> Iterable[Mapping[str, float]]:
    start_s = time.monotonic()
    interrupted = threading.Event()
    with stop_on_signals(interrupted):
        while not interrupted.is_set():
            yield values
            if duration_s is not None and time.monotonic() - start_s >= duration_s:
                return
            time.sleep(_COMMAND_INTERVAL_S)
