"""Which column of the stacked frames goes to each position of each of the model's inputs."""

from collections.abc import Sequence

import numpy as np

from ....core.errors import BadInput, make_unknown_name_error
from .ports import InputPort
from .spec import AdoptSpec


def count_frames(spec: AdoptSpec) -> int:
    """Return how many ticks the model's input reaches over, the present one included."""
    return spec.stack + max(term.stack + term.lag for term in spec.inputs) - 1


def compute_input_columns(
    spec: AdoptSpec, term_widths: Sequence[int], ports: Sequence[InputPort]
) -> list[list[int]]:
    """Return the columns for each port. A frame is all terms side by side, and frames are newest first."""
    port_names = [port.name for port in ports]
    for term in spec.inputs:
        if term.input is not None and term.input not in port_names:
            raise make_unknown_name_error("model input", term.input, port_names)
    if all(term.input for term in spec.inputs):
        return [_list_columns(spec, term_widths, name) for name in port_names]
    if any(term.input for term in spec.inputs):
        raise BadInput("inputs: either every term names its input, or none does")
    columns = _list_columns(spec, term_widths, None)
    if len(ports) == 1:
        return [columns]
    port_ends = np.cumsum([port.min_size for port in ports])
    if port_ends[-1] != len(columns):
        raise BadInput(
            f"the spec's inputs add up to {len(columns)} numbers, but the model takes {port_ends[-1]}: "
            f"{', '.join(port.format_shape() for port in ports)}; list a recurrent input under state"
        )
    return [part.tolist() for part in np.split(np.array(columns), port_ends[:-1])]


def _list_columns(spec: AdoptSpec, term_widths: Sequence[int], port_name: str | None) -> list[int]:
    def list_ages(count: int) -> range:
        return range(count) if spec.newest == "first" else range(count)[::-1]

    term_starts = np.cumsum([0, *term_widths]).tolist()
    frame_width = term_starts[-1]
    return [
        (frame_age + term_age + term.lag) * frame_width + column
        for frame_age in list_ages(spec.stack)
        for index, term in enumerate(spec.inputs)
        if term.input == port_name
        for term_age in list_ages(term.stack)
        for column in range(term_starts[index], term_starts[index + 1])
    ]
