"""`ontick robot`."""

import sys
from contextlib import suppress

import ontick
from ontick.cli.formatting import (
    format_table,
    get_clear_screen_code,
)
from ontick.cli.parser import Parser
from ontick.core.errors import OntickError
from ontick.robot_bridge.drivers.scan_result import ScanResult
from ontick.robot_bridge.dry_run import DryRunSnapshot
from ontick.robot_bridge.factory import HardwareConfig
from ontick.robot_bridge.sign_check import SignCheckResult


def handle_robot_command(parser: Parser) -> None:
    """Run `ontick robot`."""
    parser.add_argument("config", metavar="CONFIG", help="a YAML file with the settings below")
    modes = parser.add_mutually_exclusive_group()
    modes.add_argument("--scan", action="store_true", help="list the servos or topics; write to no device")
    modes.add_argument(
        "--dry-run", action="store_true", help="show observations and actions; never drive a motor"
    )
    modes.add_argument(
        "--check", action="store_true", help="move each motor a little, after asking, to check its sign"
    )
    parser.add_settings(HardwareConfig)
    arguments = parser.parse()
    if arguments.scan:
        parser.print_result(ontick.scan_robot(arguments.config, **arguments.settings), _format_scan)
    elif arguments.check:
        results = ontick.check_signs(arguments.config, ask=_ask_user, **arguments.settings)
        parser.print_result({"motors": results}, lambda _: _format_results(results))
        if failed_motors := [result.motor for result in results if result.verdict != "right"]:
            raise OntickError(f"the sign check did not pass for: {', '.join(failed_motors)}")
    elif arguments.dry_run:
        ontick.dry_run(
            arguments.config,
            show=lambda snapshot: parser.print_result(snapshot, _format_snapshot),
            **arguments.settings,
        )
    else:
        ontick.robot(arguments.config, **arguments.settings)
        parser.print_result({"stopped": True}, lambda _: "stopped")


def _ask_user(question: str) -> bool:
    print(question, "[y/N] ", end="", file=sys.stderr, flush=True)
    with suppress(EOFError):
        return input().strip().lower() in ("y", "yes")
    return False


def _format_scan(result: ScanResult) -> str:
    lines = list(result.topics)
    if result.servos:
        rows = [(servo.id, servo.model, servo.joint or "-") for servo in result.servos]
        lines.append(format_table([("id", "model", "joint"), *rows]))
    if result.missing_joints:
        lines.append(
            f"no reply from {', '.join(result.missing_joints)}; check the power, the ids and the baud rate"
        )
    return "\n".join(lines) or "no topics; check the interface and the domain"


def _format_results(results: list[SignCheckResult]) -> str:
    rows = [
        (result.motor, "-" if result.moved is None else f"{result.moved:+.3f}", result.verdict)
        for result in results
    ]
    return format_table([("motor", "moved", "verdict"), *rows])


def _format_snapshot(snapshot: DryRunSnapshot) -> str:
    rows = [
        (kind, channel.name, "-" if channel.value is None else f"{channel.value:+9.4f}", channel.unit)
        for kind, channels in (("reads", snapshot.readings), ("would get", snapshot.actions))
        for channel in channels
    ]
    stop_reason = f"\nit would stop: {snapshot.trouble}" if snapshot.trouble else ""
    return f"{get_clear_screen_code()}dry run: no motor is driven\n{format_table(rows)}{stop_reason}"
