"""A study's config: its axes, the runs that it skips, its claims, and its smaller sizes."""

from collections.abc import Collection, Iterator, Mapping
from typing import Annotated, Any

import msgspec

from ...analysis.studies.claims import to_label_tuple
from ...analysis.studies.results import Claim, Selection
from ...core.config.conversion import convert_settings
from ...core.config.types import Count, Settings, describe_field
from ...core.config.yaml_loader import merge_mappings, nest_value
from ...core.errors import BadInput, error_context, make_unknown_name_error

type NamedOverrides = dict[str, dict[str, Any] | None]
type Axes = dict[str, dict[str, dict[str, Any]]]
"""For each axis, and each label along it, the training keys that it sets."""


class StudyConfig(Settings, frozen=True, kw_only=True):
    """The runs are the product of the grid's values, the variants and the conditions."""

    grid: Annotated[
        dict[str, Any],
        describe_field("training keys, `preset` or `rate_multiple`, each with a list of values"),
    ]
    variants: Annotated[NamedOverrides, describe_field("an axis of named sets of training keys")] = (
        msgspec.field(default_factory=dict)
    )
    conditions: Annotated[NamedOverrides, describe_field("a second such axis")] = msgspec.field(
        default_factory=dict
    )
    skip: Annotated[
        tuple[Selection, ...], describe_field("selections of runs to leave out, as {axis: labels}")
    ] = ()
    settings: Annotated[dict[str, Any], describe_field("training keys for every run")] = msgspec.field(
        default_factory=dict
    )
    preset: Annotated[str | None, describe_field("the preset of every run; default: its task's")] = None
    episodes: Annotated[Count, describe_field("episodes on which each run's policy is scored")] = 50
    claims: Annotated[tuple[Claim, ...], describe_field("comparisons that the report tests")] = ()
    sizes: Annotated[
        dict[str, dict[str, Any]], describe_field("named overrides of this config, for --size")
    ] = msgspec.field(default_factory=dict)

    def build_axes(self) -> Axes:
        """Return the grid's axes, followed by "variant" and "condition" if the study has them."""
        axes: Axes = {}
        for key, value_or_list in self.grid.items():
            values = value_or_list if isinstance(value_or_list, list) else [value_or_list]
            axes[key] = {_format_label(value): nest_value(key, value) for value in values}
            if not values or len(axes[key]) < len(values):
                raise BadInput(f"grid: {key} needs at least one value, and none twice; got {values}")
        for axis, named_overrides in (("variant", self.variants), ("condition", self.conditions)):
            if named_overrides:
                axes[axis] = {name: overrides or {} for name, overrides in named_overrides.items()}
        names = [name for axis, labels in axes.items() for name in (axis, *labels)]
        for name in (*names, *(claim.says for claim in self.claims)):
            if not "".join(name.split()).isprintable():
                raise BadInput(f"the name {name!r} has a control character")
        return axes

    def validate_disjoint_axes(self) -> None:
        """Raise BadInput if two axes set one key, since a label would then not describe its run."""
        _validate_disjoint_keys("the grid", self.grid, {"settings": self.settings})
        _validate_disjoint_keys("the grid", self.grid, self.variants)
        _validate_disjoint_keys("the grid", self.grid, self.conditions)
        for overrides in self.variants.values():
            _validate_disjoint_keys("the variants", list(_flatten_keys(overrides or {})), self.conditions)


def parse_study_config(data: Mapping[str, Any], size: str | None) -> StudyConfig:
    """Return the config with `sizes[size]` merged in. Claims may name runs of the full size."""
    full_study = convert_settings(data, StudyConfig)
    study = full_study
    if size is not None:
        if size not in full_study.sizes:
            raise make_unknown_name_error("size", size, full_study.sizes)
        with error_context(f"sizes: {size}"):
            study = convert_settings(merge_mappings(data, full_study.sizes[size]), StudyConfig)
    study.validate_disjoint_axes()
    axes = merge_mappings(full_study.build_axes(), study.build_axes())
    with error_context("skip"):
        for selection in study.skip:
            _validate_selection(selection, axes)
    for claim in study.claims:
        with error_context(f"claim {claim.says!r}"):
            _validate_claim(claim, axes)
    return study


def _validate_claim(claim: Claim, axes: Axes) -> None:
    split_axes: Selection = dict.fromkeys(to_label_tuple(claim.for_each), ())
    for selection in (claim.more, claim.less, claim.where, split_axes):
        _validate_selection(selection, axes)
    shared_axes = claim.more.keys() & claim.less.keys()
    if not any(
        set(to_label_tuple(claim.more[axis])).isdisjoint(to_label_tuple(claim.less[axis]))
        for axis in shared_axes
    ):
        raise BadInput("more and less must name different values of an axis, so that no run is in both")


def _validate_selection(selection: Selection, axes: Axes) -> None:
    for axis, selected_labels in selection.items():
        if axis not in axes:
            raise make_unknown_name_error("axis", axis, axes)
        for label in to_label_tuple(selected_labels):
            if label not in axes[axis]:
                raise make_unknown_name_error(axis, label, axes[axis])


def _validate_disjoint_keys(owner: str, owned_keys: Collection[str], named_overrides: NamedOverrides) -> None:
    for name, overrides in named_overrides.items():
        for key in _flatten_keys(overrides or {}):
            for owned_key in owned_keys:
                if f"{key}.".startswith(f"{owned_key}.") or owned_key.startswith(f"{key}."):
                    raise BadInput(f"{key} is set both in {owner} and in {name}")


def _flatten_keys(overrides: Mapping[str, Any]) -> Iterator[str]:
    """Yield the keys, with those of nested mappings in dotted form, as in the grid."""
    for key, value in overrides.items():
        if isinstance(value, Mapping):
            yield from (f"{key}.{inner_key}" for inner_key in _flatten_keys(value))
        else:
            yield key


def _format_label(value: Any) -> str:
    return value if isinstance(value, str) else msgspec.json.encode(value).decode().replace('"', "")
