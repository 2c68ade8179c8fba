"""The commands that write or inspect a policy file, and print its contract."""

import math

import msgspec

import ontick
from ontick.cli.formatting import format_table
from ontick.cli.parser import Parser
from ontick.core.pipeline.injection import Injection
from ontick.core.policy.channels import Channel
from ontick.core.policy.contract import Contract


def handle_export_command(parser: Parser) -> None:
    """Run `ontick export`."""
    parser.add_argument("run", metavar="DIR", help="a run directory")
    parser.add_argument("--out", required=True, metavar="FILE", help="the new policy file")
    parser.add_argument("--checkpoint", default="best", help="best (the default) or last")
    arguments = parser.parse()
    contract = ontick.export(arguments.run, out=arguments.out, checkpoint=arguments.checkpoint)
    parser.print_result(contract, _format_contract)


def handle_adopt_command(parser: Parser) -> None:
    """Run `ontick adopt`."""
    parser.add_argument("model", metavar="MODEL", help="an ONNX file")
    parser.add_argument(
        "spec",
        metavar="SPEC",
        nargs="?",
        help="a spec or unitree_rl_lab's deploy.yaml; mjlab's models need none",
    )
    parser.add_argument("--out", required=True, metavar="FILE", help="the new policy file")
    parser.add_argument(
        "--model", dest="robot_model", metavar="ROBOT_MODEL", help="the robot's URDF or MJCF file"
    )
    parser.add_argument("--task-out", metavar="FILE", help="also write the matching task file")
    parser.add_argument("--robot-out", metavar="FILE", help="also write the robot config of a Go2 or a G1")
    parser.add_argument("--rate-hz", metavar="X", help="the policy's rate, if its description has none")
    arguments = parser.parse()
    contract = ontick.adopt(
        arguments.model,
        arguments.spec,
        out=arguments.out,
        robot_model=arguments.robot_model,
        task_out=arguments.task_out,
        robot_out=arguments.robot_out,
        rate_hz=arguments.rate_hz,
    )
    parser.print_result(contract, _format_contract)


def handle_inspect_command(parser: Parser) -> None:
    """Run `ontick inspect`."""
    parser.add_argument("policy", metavar="POLICY")
    arguments = parser.parse()
    parser.print_result(ontick.inspect(arguments.policy), _format_contract)


def _format_contract(contract: Contract) -> str:
    defaults = msgspec.structs.asdict(Injection())
    trained_with = msgspec.structs.asdict(contract.trained_with)
    conditions = [f"{key}={value}" for key, value in trained_with.items() if value != defaults[key]]
    rate_note = ", and it counts in ticks" if contract.counts_ticks else ""
    graph_inputs = [f"{name} [batch, {input_dim}]" for name, input_dim in contract.input_widths.items()]
    summary_rows = [
        ("learner", contract.learner),
        ("task", contract.task or "none"),
        ("rate", f"{contract.rate_hz:g} Hz{rate_note}"),
        ("trained with", ", ".join(conditions) or "no injected delay or noise"),
        ("graph inputs", ", ".join(graph_inputs)),
        ("format", f"version {contract.format_version}, checked on {len(contract.samples)} samples"),
    ]
    channel_rows = [
        *(_format_channel("observation", channel) for channel in contract.observations),
        *(_format_channel("command", channel) for channel in contract.commands),
        *(("clock", clock.name, "1", f"every {clock.period_s:g} s") for clock in contract.clocks),
        *(_format_channel("action", channel) for channel in contract.actions),
    ]
    return f"{format_table(summary_rows)}\n\n{format_table(channel_rows)}"


def _format_channel(kind: str, channel: Channel) -> tuple[str, ...]:
    is_bounded = channel.high - channel.low < math.inf
    bounds = f"{channel.low:g} to {channel.high:g}" if is_bounded else ""
    return kind, channel.name, channel.unit, bounds
