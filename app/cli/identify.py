"""`ontick excite` and `ontick identify`."""

from typing import TYPE_CHECKING

import ontick
from ontick.api.excite import DEFAULT_AMPLITUDE, ExcitationPolicy
from ontick.cli.formatting import format_table
from ontick.cli.parser import Parser

if TYPE_CHECKING:
    from ontick.analysis.identification.results import Identification


def handle_excite_command(parser: Parser) -> None:
    """Run `ontick excite`."""

    parser.add_argument("--task", required=True, metavar="FILE", help="the robot's task file")
    parser.add_argument("--out", required=True, metavar="FILE", help="the new policy file")
    parser.add_argument("--policy", metavar="FILE", help="a policy that keeps the robot upright meanwhile")
    parser.add_argument(
        "--amplitude",
        type=float,
        default=DEFAULT_AMPLITUDE,
        metavar="X",
        help="the largest fraction of each action's safe range (default: %(default)s)",
    )
    arguments = parser.parse()
    result = ontick.excite(
        task=arguments.task, out=arguments.out, policy=arguments.policy, amplitude=arguments.amplitude
    )
    parser.print_result(result, _format_excitation)


def handle_identify_command(parser: Parser) -> None:
    """Run `ontick identify`."""

    parser.add_argument("recordings", nargs="+", metavar="RECORDING", help="recordings of the moving robot")
    parser.add_argument("--task", required=True, metavar="FILE", help="the robot's task file")
    parser.add_argument(
        "--out", required=True, metavar="DIR", help="a new directory for task.yaml and the report"
    )
    parser.add_argument("--robot", metavar="NAME", help="the robot, if a recording has several")
    arguments = parser.parse()
    result = ontick.identify(
        *arguments.recordings, task=arguments.task, out=arguments.out, robot=arguments.robot
    )
    parser.print_result(result, _format_identification)


def _format_excitation(result: ExcitationPolicy) -> str:
    signals = f"{result.amplitude:.0%} of each action's safe range, repeating every {result.period_s:g} s"
    return format_table([("policy", result.policy), ("signals", signals)])


def _format_identification(result: Identification) -> str:
    parameter_rows = [("parameter", "nominal", "fitted", "95% interval", "status")]
    for name, estimate in result.parameters.items():
        low, high = estimate.interval
        values = (f"{estimate.nominal:.3g}", f"{estimate.value:.3g}", f"{low:.3g} to {high:.3g}")
        parameter_rows.append((name, *values, estimate.status))
    errors = f"{result.nominal_error:.1%} of the held-out motion before, {result.fitted_error:.1%} after"
    rows = [("differs", difference) for difference in result.differences]
    rows.append(("inseparable", "mass and motor strength: only ratios of masses and torques are measured"))
    rows += [("inseparable", ", ".join(group)) for group in result.inseparable[1:]]
    rows += [("note", note) for note in result.notes]
    rows += [("error", errors), ("task", result.task), ("report", result.report)]
    return f"{format_table(parameter_rows)}\n\n{format_table(rows)}"
