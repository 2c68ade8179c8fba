"""The ground of a compiled model, and its friction."""

import numpy as np

from ....core.arrays import Array
from ..model import DEFAULT_GROUND_FRICTION
from .spec_builder import Model


def find_colliding_geoms(model: Model) -> list[int]:
    """Return the ids of the geoms that can be in a contact."""
    collides = (model.geom_contype | model.geom_conaffinity) != 0
    collides[model.pair_geom1] = collides[model.pair_geom2] = True
    geom_ids: list[int] = np.flatnonzero(collides).tolist()
    return geom_ids


def find_ground_geoms(model: Model) -> list[int]:
    """Return the ids of the colliding geoms that are fixed to the world."""
    return [
        geom_id
        for geom_id in find_colliding_geoms(model)
        if model.body_treeid[model.geom_bodyid[geom_id]] < 0
    ]


def find_ground_pairs(model: Model) -> Array:
    """Return the ids of the explicit contact pairs that include the ground."""
    ground_ids = find_ground_geoms(model)
    return np.flatnonzero(np.isin(model.pair_geom1, ground_ids) | np.isin(model.pair_geom2, ground_ids))


def compute_ground_friction(model: Model) -> float:
    """Return the median coefficient of the ground's explicit pairs, or else of the highest-priority geoms.

    A contact takes the friction of its higher-priority geom, or the larger of the two.
    """
    if len(pair_ids := find_ground_pairs(model)):
        return float(np.median(model.pair_friction[pair_ids, 0]))
    ground_ids = find_ground_geoms(model)
    ground = (0, DEFAULT_GROUND_FRICTION)
    if ground_ids:
        ground = max(
            (model.geom_priority[geom_id], model.geom_friction[geom_id, 0]) for geom_id in ground_ids
        )
    contacts = [
        max(ground, (model.geom_priority[geom_id], model.geom_friction[geom_id, 0]))
        for geom_id in find_colliding_geoms(model)
        if geom_id not in ground_ids
    ] or [ground]
    max_priority = max(priority for priority, _ in contacts)
    return float(np.median([friction for priority, friction in contacts if priority == max_priority]))
