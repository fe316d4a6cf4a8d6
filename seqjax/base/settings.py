"""Frozen configs. A field's name, default, limits and help are written once, in `setting`.

A value may be given as itself or as the text of a flag: `hidden=32`, `hidden="32"`,
`target=["a", "b"]` and `target="a,b"` all work. None, spelled `auto`, leaves it to the task.

A config starts as given, with None in each `auto` field. A task's `prepare` resolves those from the
data, and all later code gets a config in which none is left.
"""

import csv
import dataclasses
import functools
import inspect
import io
import math
import operator
import types
import typing
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, ClassVar, Self

from seqjax.base.errors import UserError, listing, suggestion

_LIMITS = {
    "at_least": operator.ge,
    "above": operator.gt,
    "at_most": operator.le,
    "below": operator.lt,
}
_TRUTH = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_EXPECTED = {int: "a whole number", float: "a number", bool: "true or false"}


def setting(default: Any, help: str = "", *, choices: Sequence[str] = (), **limits: float) -> Any:
    """A config field. `limits` are at_least, above, at_most and below."""
    metadata = {"help": help, "choices": choices, "limits": limits}
    return dataclasses.field(default=default, metadata=metadata)


def auto(help: str, choices: Sequence[str] = (), **limits: float) -> Any:
    """A field that the task resolves, unless it is given."""
    return setting(None, help, choices=choices, **limits)


@typing.dataclass_transform(frozen_default=True, kw_only_default=True)
@dataclasses.dataclass(frozen=True, kw_only=True)
class Settings:
    """A group of settings. A task's config inherits from the groups that it takes.

    Each subclass is a frozen dataclass. A plain value gives an inherited field another default.
    """

    title: ClassVar[str]

    def __init_subclass__(cls) -> None:
        inherited = {f.name: f for base in cls.__bases__[::-1] for f in dataclasses.fields(base)}
        kinds = inspect.get_annotations(cls, eval_str=True)
        for name, value in list(vars(cls).items()):
            if name in inherited and not isinstance(value, dataclasses.Field):
                kinds[name] = inherited[name].type
                setattr(
                    cls, name, dataclasses.field(default=value, metadata=inherited[name].metadata)
                )
            elif name in kinds and not isinstance(value, dataclasses.Field | dict):
                setattr(cls, name, setting(value))
        cls.__annotations__ = kinds
        dataclasses.dataclass(cls, frozen=True, kw_only=True)

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            object.__setattr__(self, field.name, _checked(field, getattr(self, field.name)))
        self.check()

    def check(self) -> None:
        """Raises UserError if the settings contradict each other."""

    def unused(self) -> dict[str, str]:
        """The settings that the others make pointless, each with the flag that does so."""
        return {}

    @classmethod
    def names(cls) -> list[str]:
        return [field.name for field in dataclasses.fields(cls)]

    @classmethod
    def check_value(cls, name: str, value: Any) -> None:
        """Raises UserError if no such setting can have this value, whatever the others are."""
        if name not in cls.names():
            raise UserError(f"There is no setting {name}.{suggestion(name, cls.names())}")
        _checked(cls.__dataclass_fields__[name], value)

    @classmethod
    def create(
        cls, typed: Mapping[str, Any], recipe: Mapping[str, Any] | None = None
    ) -> tuple[Self, dict[str, str]]:
        """The config, and the settings of `recipe` that were dropped, with the reasons.

        A pointless setting is an error if it was typed. In a recipe it is dropped, so that the
        recipe can be tried with another model.
        """
        values = {**(recipe or {}), **typed}
        for name, value in values.items():
            cls.check_value(name, value)
        dropped = {name: why for name, why in cls(**values).unused().items() if name in values}
        for name in dropped.keys() & typed.keys():
            raise UserError(f"--{name} has no effect with {dropped[name]}. Leave it out.")
        return cls(**{name: values[name] for name in values.keys() - dropped.keys()}), dropped

    def replaced(self, changes: Mapping[str, Any]) -> Self:
        return dataclasses.replace(self, **changes)

    def filled(self, **defaults: Any) -> Self:
        """A copy in which the settings that are still None take these values."""
        missing = {name: value for name, value in defaults.items() if getattr(self, name) is None}
        return dataclasses.replace(self, **missing)

    def unresolved(self) -> list[str]:
        """The `auto` settings that have an effect, and no value yet."""
        fields = (f for f in dataclasses.fields(self) if kind_of(f) is f.type)
        return [
            f.name for f in fields if getattr(self, f.name) is None and f.name not in self.unused()
        ]


@functools.cache
def with_options(config: Any, options: tuple, ignored: tuple = ()) -> Any:
    """`config` with more fields. Pairs of a name and its default, or why it is ignored."""
    defaults, names = dict(options), config.names()

    def unused(self: Any) -> dict[str, str]:
        found = config.unused(self) | dict(ignored)
        return {name: reason for name, reason in found.items() if name not in defaults}

    kinds = {name: type(value) for name, value in options if name not in names}
    kinds = {name: tuple[str, ...] if kind is tuple else kind for name, kind in kinds.items()}
    members = {"title": "Your own options", "__annotations__": kinds, "unused": unused}
    return type(config.__name__, (config,), defaults | members) if options or ignored else config


def split_list(text: str, keep_empty: bool = False) -> list[str]:
    """Items between commas. Double quotes protect a comma inside an item."""
    items = next(csv.reader([text.replace("\n", " ")], skipinitialspace=True))
    return [item.strip() for item in items if item.strip() or keep_empty]


def as_list(given: str | Sequence[str]) -> list[str]:
    return split_list(given) if isinstance(given, str) else list(given)


def spell(value: Any) -> str:
    """A value as the text of its flag."""
    if isinstance(value, list | tuple):
        line = io.StringIO()
        csv.writer(line, lineterminator="").writerow(value)
        return line.getvalue()
    if isinstance(value, bool):
        return str(value).lower()
    return "auto" if value is None else str(value)


def kind_of(field: dataclasses.Field) -> Any:
    """The field's type, less its `| None`."""
    return typing.get_args(field.type)[0] if isinstance(field.type, types.UnionType) else field.type


def _checked(field: dataclasses.Field, value: Any) -> Any:
    kind = kind_of(field)
    may_be_none = kind is not field.type or field.default is None
    if may_be_none and (value is None or isinstance(value, str) and value == "auto"):
        return None
    value = field.default if value is None else value
    if typing.get_origin(kind) is not tuple:
        return _checked_item(field, kind, value)
    if isinstance(value, str):
        value = split_list(value)
    items = value if isinstance(value, Iterable) else [value]
    return tuple(_checked_item(field, typing.get_args(kind)[0], item) for item in items)


def _checked_item(field: dataclasses.Field, kind: type, given: Any) -> Any:
    flag = f"--{field.name}={given}"
    try:
        value = _TRUTH[str(given).lower()] if kind is bool else kind(str(given))
    except KeyError, ValueError:
        value = math.nan
    if isinstance(value, float) and not math.isfinite(value):
        raise UserError(f"{flag}: expected {_EXPECTED[kind]}.")
    choices = field.metadata["choices"]
    if choices and value not in choices:
        raise UserError(
            f"{flag}: choose one of {listing(choices)}.{suggestion(str(value), choices)}"
        )
    for limit, bound in field.metadata["limits"].items():
        if not _LIMITS[limit](value, bound):
            raise UserError(f"{flag}: it must be {limit.replace('_', ' ')} {bound:,}.")
    return value
