"""The building blocks of a config schema."""

from typing import Annotated

import msgspec
from msgspec import Meta

type Positive = Annotated[float, Meta(gt=0)]
type NonNegative = Annotated[float, Meta(ge=0)]
type Fraction = Annotated[float, Meta(ge=0, le=1)]
type Count = Annotated[int, Meta(ge=1)]
type Rate = Annotated[float, Meta(ge=0.1, le=20_000)]
type Duration = Annotated[float, Meta(gt=0, le=1e9)]
type Seed = Annotated[int, Meta(ge=0, lt=2**32, description="determines every random choice")]

type Pair[T] = Annotated[tuple[T, ...], Meta(min_length=2, max_length=2)]
"""A low and a high. `tuple[T, T]` in a union with a bounded number crashes msgspec 0.23's collector."""


class Settings(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """Base of everything that a user may write in a config."""


def describe_field(text: str) -> Meta:
    """Return the annotation that describes a setting in `--help` and in the manual."""
    return Meta(description=text)
