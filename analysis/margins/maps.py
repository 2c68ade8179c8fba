"""The score over delay and one other axis."""

import itertools

import numpy as np

from .axes import Axis
from .condition_evaluator import ConditionEvaluator, Search
from .conditions import Condition
from .results import Map, Sweep

MAP_SIZE = 7
MAP_EPISODE_COUNT = 16
_PROBE_EPISODE_COUNT = 4
_UNIFORM_TOLERANCE = 0.1
"""A cell keeps its first estimate if that is this precise, and this close to those of its neighbors."""


def compute_map(
    evaluator: ConditionEvaluator,
    start: Condition,
    row_axis: tuple[Axis, Sweep],
    delay_axis: tuple[Axis, Sweep],
) -> Search[Map]:
    """Find the score fractions from `start` to twice each threshold."""
    axis_name = row_axis[0].name
    values = _get_map_values(*row_axis)
    delays_s = _get_map_values(*delay_axis)
    cells = {
        (row, column): start._replace(delay_s=delay_s).replace_axis(axis_name, value)
        for (row, value), (column, delay_s) in itertools.product(enumerate(values), enumerate(delays_s))
    }
    score_fractions = np.zeros((len(values), len(delays_s)))
    interval_widths = np.zeros_like(score_fractions)

    def estimate_cells(indices: list[tuple[int, int]], episode_count: int) -> Search[None]:
        yield {cells[index]: episode_count for index in indices}
        for index in indices:
            point = evaluator.summarize_episodes(0, evaluator.get_episodes(cells[index], episode_count))
            score_fractions[index] = point.share
            interval_widths[index] = np.ptp(point.interval)

    full_count = min(MAP_EPISODE_COUNT, evaluator.episode_count)
    yield from estimate_cells(list(cells), min(_PROBE_EPISODE_COUNT, full_count))
    padded = np.pad(score_fractions, 1, mode="edge")
    neighbors = padded[:-2, 1:-1], padded[2:, 1:-1], padded[1:-1, :-2], padded[1:-1, 2:]
    uncertainties = np.maximum(np.abs(neighbors - score_fractions).max(axis=0), interval_widths)
    yield from estimate_cells(
        [index for index in cells if uncertainties[index] > _UNIFORM_TOLERANCE], full_count
    )
    return Map(axis_name, values, delays_s, score_fractions.tolist(), full_count)


def _get_map_values(axis: Axis, sweep: Sweep) -> list[float]:
    first_value, search_limit = axis.searches[0][[0, -1]]
    if axis.name == "rate_hz":
        return axis.round_values(np.geomspace(axis.nominal, max(sweep.edge / 2, search_limit), MAP_SIZE))
    largest_value = min(2 * max(sweep.edge, first_value, axis.step), max(search_limit, sweep.edge))
    return axis.round_values(np.linspace(0, largest_value, MAP_SIZE))
