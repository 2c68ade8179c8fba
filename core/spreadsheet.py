"""CSV cells that a spreadsheet does not evaluate."""


def escape_formula(cell: object) -> object:
    """Prefix text that starts like a formula with a quote. Numbers are returned unchanged."""
    if isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@")):
        try:
            float(cell)
        except ValueError:
            return f"'{cell}"
    return cell
