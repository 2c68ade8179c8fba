"""`ontick init`."""

from typing import TYPE_CHECKING

import ontick
from ontick.cli.formatting import format_table
from ontick.cli.parser import Parser

if TYPE_CHECKING:
    from ontick.api.init import RobotDraft, TaskDraft


def handle_init_command(parser: Parser) -> None:
    """Run `ontick init`."""

    parser.add_argument("model", metavar="MODEL", help="a URDF or MJCF file; with --driver, a task")
    parser.add_argument("--out", required=True, metavar="FILE", help="the new task file or robot config")
    parser.add_argument("--base", help="fixed or free (default: the model's own, or a guess for URDF)")
    parser.add_argument("--driver", help="draft a robot config: dynamixel, feetech, serial, ros2 or unitree")
    arguments = parser.parse()
    draft = ontick.init(arguments.model, out=arguments.out, base=arguments.base, driver=arguments.driver)
    parser.print_result(draft, _format_draft)


def _format_draft(draft: TaskDraft | RobotDraft) -> str:
    counts = f"{len(draft.observations)} observations, {len(draft.actions)} actions"
    path_row = ("task", draft.task) if hasattr(draft, "task") else ("config", draft.config)
    return format_table([path_row, ("channels", counts)])
