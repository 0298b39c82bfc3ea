"""Paths into an object, such as `spec.containers[app].image` or `metadata.labels["app.kubernetes.io/name"]`."""

import re
from dataclasses import dataclass
from types import EllipsisType
from typing import Any, Self

import orjson

from gateway.model.errors import Failure, invalid

_STEP = re.compile(
    r"""\.(?P<key>[^.\[\]\s"']+)|\.?\[(?:(?P<quoted>"(?:[^"\\]|\\.)*")|'(?P<single>[^']*)'|(?P<bare>[^\[\]"'?()]+))\]"""
)
_INDEX = re.compile(r"-?[0-9]{1,9}")
_MAX_STEPS = 100

Step = str | int | EllipsisType
"""A key or an item's name, an index, or `...` for every item."""


@dataclass(frozen=True, slots=True)
class FieldPath:
    text: str
    steps: tuple[Step, ...]

    @classmethod
    def parse(cls, text: str) -> Self:
        # JSONPath's `{.a.b}` and `$.a.b` are what people who know kubectl type.
        path = "." + text.strip().removeprefix("{").removesuffix("}").removeprefix("$").removeprefix(".")
        steps: list[Step] = []
        position = 0
        while position < len(path):
            match = _STEP.match(path, position)
            if not match or len(steps) == _MAX_STEPS:
                raise _malformed(text)
            try:
                steps.append(_step(match))
            except orjson.JSONDecodeError:
                raise _malformed(text) from None
            position = match.end()
        return cls(text, tuple(steps))

    def read(self, value: Any) -> Any:
        """None where the path leads nowhere. Each `[*]` gives a list."""
        return _read(value, self.steps)


def _step(match: re.Match[str]) -> Step:
    if match["quoted"]:
        return str(orjson.loads(match["quoted"]))
    if match["single"] is not None:
        return match["single"]
    word = match["key"] or match["bare"]
    if word == "*":
        return ...
    return int(word) if match["bare"] and _INDEX.fullmatch(word) else word


def _read(value: Any, steps: tuple[Step, ...]) -> Any:
    for position, step in enumerate(steps):
        if not isinstance(value, dict | list):
            return None
        if step is ...:
            items = value.values() if isinstance(value, dict) else value
            return [_read(item, steps[position + 1 :]) for item in items]
        if isinstance(value, dict):
            value = value.get(str(step))
        elif isinstance(step, int):
            value = value[step] if -len(value) <= step < len(value) else None
        else:
            # Conditions have no name: their type stands for one.
            named = (item for item in value if isinstance(item, dict) and item.get("name", item.get("type")) == step)
            value = next(named, None)
    return value


def _malformed(text: str) -> Failure:
    return invalid(
        f"{text[:100]!r} is not a field path. Join up to {_MAX_STEPS} keys with dots; pick from a list with [0], [*] "
        'or [name]; quote a key that holds dots, as in metadata.labels["app.kubernetes.io/name"].'
    )
