"""`ontick demo`."""

from typing import TYPE_CHECKING

import ontick
from ontick.cli.formatting import format_table
from ontick.cli.parser import Parser
from ontick.cli.run import get_run_rows
from ontick.cli.train import get_training_rows, open_training_progress
from ontick.core.errors import OntickError

if TYPE_CHECKING:
    from ontick.api.demo import DemoResult


def handle_demo_command(parser: Parser) -> None:
    """Run `ontick demo`."""

    parser.add_argument("--out", metavar="DIR", help="a new directory (default: runs/demo)")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse()
    with open_training_progress() as on_progress:
        demo = ontick.demo(out=arguments.out, seed=arguments.seed, observe=on_progress)
    parser.print_result(demo, _format_demo)
    if demo.run.failures or not demo.run.returns:
        raise OntickError("the pole did not stay up for the whole episode")


def _format_demo(demo: DemoResult) -> str:
    files = [("plot", demo.plot), ("animation", demo.animation)]
    return format_table([*get_training_rows(demo.trained), *get_run_rows(demo.run), *files])
