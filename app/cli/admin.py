"""The commands that people send to a running controller."""

import time
from contextlib import closing, suppress

import ontick
from ontick.cli.formatting import (
    format_duration,
    format_rate,
    format_table,
    get_clear_screen_code,
)
from ontick.cli.parser import Parser
from ontick.controller.admin.client import AdminClient, RobotStatus, Status
from ontick.core.config.conversion import convert_settings
from ontick.core.config.yaml_loader import parse_overrides
from ontick.core.errors import BadInput
from ontick.core.transport.keys import ConnectionConfig
from ontick.robot_bridge.drivers.dds.follow_config import FollowConfig

_WATCH_INTERVAL_S = 0.5
_MAX_LISTED_CHANNELS = 12


def handle_status_command(parser: Parser) -> None:
    """Run `ontick status`."""
    parser.add_argument(
        "--watch", action="store_true", help="refresh until interrupted; with --json, one line each time"
    )
    parser.add_settings(ConnectionConfig, positional=False)
    arguments = parser.parse()
    clear_screen_code = get_clear_screen_code() if arguments.watch else ""
    with (
        suppress(KeyboardInterrupt),
        closing(AdminClient(convert_settings(arguments.settings, ConnectionConfig))) as client,
    ):
        while True:
            parser.print_result(
                client.get_status(), lambda status: clear_screen_code + _format_status(status)
            )
            if not arguments.watch:
                return
            time.sleep(_WATCH_INTERVAL_S)


def handle_arm_command(parser: Parser) -> None:
    """Run `ontick arm`."""
    parser.add_argument(
        "robot", nargs="?", metavar="ROBOT", help="its name or session; needed if there are several"
    )
    parser.add_settings(ConnectionConfig, positional=False)
    arguments = parser.parse()
    name = ontick.arm(arguments.robot, **arguments.settings)
    parser.print_result({"armed": name}, lambda _: f"armed {name}")


def handle_stop_command(parser: Parser) -> None:
    """Run `ontick stop`."""
    parser.add_argument("robot", nargs="?", metavar="ROBOT", help="its name or session; default: all robots")
    parser.add_argument(
        "--dismiss", action="store_true", help="declare that ROBOT, which was lost while armed, is at rest"
    )
    parser.add_settings(ConnectionConfig, positional=False)
    arguments = parser.parse()
    if arguments.dismiss:
        with closing(AdminClient(convert_settings(arguments.settings, ConnectionConfig))) as client:
            dismissed, stopped = client.dismiss_robot(arguments.robot)
        result = {"stopped": stopped, "dismissed": dismissed}
    else:
        result = {"stopped": ontick.stop(arguments.robot, **arguments.settings)}
    lines = [f"{outcome} {', '.join(names)}" for outcome, names in result.items() if names]
    parser.print_result(result, lambda _: "\n".join(lines))


def handle_swap_command(parser: Parser) -> None:
    """Run `ontick swap`."""
    parser.add_argument("policy", metavar="POLICY", help="a path on the controller's machine")
    parser.add_settings(ConnectionConfig, positional=False)
    arguments = parser.parse()
    ontick.swap(arguments.policy, **arguments.settings)
    parser.print_result({"policy": arguments.policy}, lambda _: f"swapped to {arguments.policy}")


def handle_command_command(parser: Parser) -> None:
    """Run `ontick command`."""
    parser.add_argument("values", nargs="*", metavar="NAME=VALUE")
    parser.add_argument("--robot", help="its name or session; default: all robots")
    parser.add_argument("--duration-s", type=float, metavar="X", help="default: until interrupted")
    parser.add_settings(ConnectionConfig, positional=False)
    parser.add_settings(FollowConfig, positional=False)
    arguments = parser.parse()
    values = parse_overrides(arguments.values, nested=False)
    settings = arguments.settings
    follow = {key: settings.pop(key) for key in FollowConfig.__struct_fields__ if key in settings}
    ontick.command(
        values or None,
        robot=arguments.robot,
        duration_s=arguments.duration_s,
        follow=follow or None,
        **settings,
    )
    parser.print_result(
        {"followed": follow} if follow else {"sent": sorted(values)},
        lambda _: "stopped sending; the set-points will blend to their defaults",
    )


def handle_keys_command(parser: Parser) -> None:
    """Run `ontick keys`."""
    parser.add_argument("directory", metavar="DIR", help="the key directory, which serve takes as --keys")
    parser.add_argument("--robot", action="append", default=[], metavar="NAME", help="a key for this robot")
    parser.add_argument("--admin", action="append", default=[], metavar="NAME", help="a key for this person")
    arguments = parser.parse()
    if not (arguments.robot or arguments.admin):
        raise BadInput("expected at least one --robot NAME or --admin NAME")
    files = list(map(str, ontick.keys(arguments.directory, robots=arguments.robot, admins=arguments.admin)))
    parser.print_result({"secret_keys": files}, lambda _: "\n".join(f"wrote {file}" for file in files))


def _format_status(status: Status) -> str:
    dropped = f", {status.dropped_records} records dropped" if status.dropped_records else ""
    ticks = f"{status.ticks} ticks, {status.missed_ticks} missed{dropped}"
    title = f"{status.policy} at {status.rate_hz:g} Hz on the {status.clock} clock: {ticks}"
    if not status.robots:
        return f"{title}\nno robot is connected"
    timing_columns = ("rate", "jitter p99", "read p99", "latency p50", "p99", "missed")
    header = ("robot", "session", "state", *timing_columns, "limited", "last fault")
    rows = [_format_robot(robot, status.rate_hz) for robot in status.robots]
    lines = [title, format_table([header, *rows])]
    lines += [_format_applied_action(robot) for robot in status.robots if robot.applied_action]
    return "\n".join(lines)


def _format_robot(robot: RobotStatus, rate_hz: float) -> tuple[object, ...]:
    silence = f" (silent {robot.silent_s:.1f} s)" if robot.silent_s > 0.2 + 2 / rate_hz else ""
    durations_s = robot.jitter_p99_s, robot.read_p99_s, robot.latency_p50_s, robot.latency_p99_s
    return (
        robot.name,
        robot.session,
        robot.state + silence,
        format_rate(robot.rate_hz),
        *map(format_duration, durations_s),
        robot.missed_ticks,
        "-" if robot.limited_actions is None else robot.limited_actions,
        robot.last_fault or "-",
    )


def _format_applied_action(robot: RobotStatus) -> str:
    channels = []
    for name, value in (robot.applied_action or {}).items():
        limit = robot.limits[name]
        slew = f" at up to {limit['slew_per_s']:g}/s" if limit.get("slew_per_s") else ""
        channels.append(f"{name}={value:.4g} in [{limit['low']:g}, {limit['high']:g}]{slew}")
    omitted_count = len(channels) - _MAX_LISTED_CHANNELS
    remainder = f", and {omitted_count} more" if omitted_count > 0 else ""
    return f"{robot.name} last applied {', '.join(channels[:_MAX_LISTED_CHANNELS])}{remainder}"
