"""`ontick list`."""

import ontick
from ontick.api.catalog import Catalog
from ontick.cli.formatting import format_table
from ontick.cli.parser import Parser


def handle_list_command(parser: Parser) -> None:
    """Run `ontick list`."""
    parser.parse()
    parser.print_result(ontick.list(), _format_catalog)


def _format_catalog(catalog: Catalog) -> str:
    other_presets = [name for name in catalog.presets if name not in catalog.tasks]
    sections = [
        f"tasks, each with a preset:\n{format_table(catalog.tasks.items(), indent='  ')}",
        f"learners:\n{format_table(catalog.learners.items(), indent='  ')}",
        f"other presets: {', '.join(other_presets)}",
    ]
    return "\n\n".join(sections)
