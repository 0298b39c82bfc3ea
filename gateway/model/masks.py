"""Applies the masks that the policy hands out. What to mask is not decided here."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

from pydantic import BaseModel, ConfigDict, field_validator

from gateway.model.kubernetes.objects import Obj, clone, dig, tidy

REDACTED = "<redacted>"
UNCHANGED = "<redacted: unchanged>"
REPLACED = "<redacted: old value>"
CHANGED = "<redacted: changed>"
MARKERS = (REDACTED, UNCHANGED, REPLACED, CHANGED)

Type = tuple[str, str]
Trail = tuple[str | int, ...]
Span = tuple[int, int]

# Unlike the cache in `re`, this one is looked up without running any Python.
_compiled = lru_cache(256)(re.compile)
_LONG = 1000
_MOST_VALUES_KEPT = 10_000
_MOST_SPANS_KEPT = 20
_searched: dict[tuple[tuple[str, ...], bytes], tuple[Span, ...]] = {}


class Spot(NamedTuple):
    """A value with something to mask: the stretches in `spans`, or all of it if there are none."""

    trail: Trail
    """The way to it, with a list's named items by name, so that it is the same in two versions of an object."""
    holder: Obj
    key: str
    spans: tuple[Span, ...] = ()

    @property
    def secrets(self) -> list[Any]:
        value = self.holder[self.key]
        return [value[start:end] for start, end in self.spans] or [value]

    def cover(self, marker: str) -> None:
        self.holder[self.key] = covered(self.holder[self.key], self.spans, marker) if self.spans else marker


def covered(text: str, spans: Iterable[Span], marker: str) -> str:
    """The text with the marker in place of each stretch. Stretches that overlap or touch get one between them."""
    kept: list[str] = []
    position = 0
    for start, end in sorted(spans):
        if start > position or not kept:
            kept.append(text[position:start])
        position = max(position, end)
    return marker.join([*kept, text[position:]])


class MaskedField(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    group: str
    kind: str
    path: tuple[str, ...]


class Masks(BaseModel):
    """What to mask. The expressions are Python's, and are searched for rather than matched whole."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    fields: tuple[MaskedField, ...]
    """Masked whatever they are called: a value, or each value of a map."""
    named_fields: tuple[MaskedField, ...]
    """Maps whose entries are treated like env vars, which are found at any depth of any kind."""
    names: str
    """An entry or env var whose name matches is masked whole."""
    patterns: tuple[str, ...]
    """In the other entries and env vars, the first group of each match is masked."""
    annotations: tuple[str, ...]
    """Annotations, at any depth, that hold a copy of an object or a credential."""

    @field_validator("names", "patterns")
    @classmethod
    def _compiles(cls, value: str | tuple[str, ...]) -> str | tuple[str, ...]:
        try:
            if isinstance(value, str):
                _compiled(value)
            elif not all(_compiled(pattern).groups for pattern in value):
                raise ValueError("each pattern needs a group around the part to mask")
        except re.error as error:
            raise ValueError(f"not a regular expression: {error}") from None
        return value

    def hide(self, obj: Obj, of: Type) -> Obj:
        """Tidy and mask an object in place. `of` is its group and kind, which the items of a list don't carry."""
        for spot in self.spots(tidy(obj), of):
            spot.cover(REDACTED)
        return obj

    def hidden(self, obj: Obj | None, of: Type) -> Obj | None:
        return None if obj is None else self.hide(clone(obj), of)

    def compared(self, before: Obj | None, after: Obj | None, of: Type) -> tuple[Obj | None, Obj | None]:
        """Masked copies that say whether each masked value changed. For people only: it would confirm a guess."""
        if before is None or after is None:
            return self.hidden(before, of), self.hidden(after, of)
        sides = tidy(clone(before)), tidy(clone(after))
        pairs: dict[Trail, tuple[list[Spot], list[Spot]]] = defaultdict(lambda: ([], []))
        for index, side in enumerate(sides):
            for spot in self.spots(side, of):
                pairs[spot.trail][index].append(spot)
        for old, new in pairs.values():
            if not (old and new):
                markers = REDACTED, REDACTED
            elif [spot.secrets for spot in old] == [spot.secrets for spot in new]:
                markers = UNCHANGED, UNCHANGED
            else:
                markers = REPLACED, CHANGED
            for spots, marker in zip((old, new), markers, strict=True):
                for spot in spots:
                    spot.cover(marker)
        return sides

    def spots(self, obj: Obj, of: Type) -> list[Spot]:
        """Every value of an object that has something to mask, once."""
        found: dict[tuple[int, str], Spot] = {}
        for spot in self._candidates(obj, of):
            if (place := (id(spot.holder), spot.key)) not in found or not spot.spans:
                found[place] = spot
        return list(found.values())

    def _candidates(self, obj: Obj, of: Type) -> Iterator[Spot]:
        """Any kind can hold env vars, annotations and whole objects, at any depth."""
        yield from self._of_kind((), obj, of)
        pending: list[tuple[Trail, Any]] = [((), obj)]
        while pending:
            trail, holder = pending.pop()
            is_list = type(holder) is list
            for key, value in enumerate(holder) if is_list else holder.items():
                if type(value) is list:
                    # Half of an object can be its managedFields, which name fields and hold no values.
                    if key != "managedFields" or trail != ("metadata",):
                        pending.append(((*trail, key), value))
                elif type(value) is dict:
                    name = value.get("name") if is_list else None
                    below = (*trail, name if type(name) is str else key)
                    pending.append((below, value))
                    if type(kind := value.get("kind")) is str:
                        group = str(value.get("apiVersion")).rpartition("/")[0]
                        yield from self._of_kind(below, value, (group, kind))
                    if is_list:
                        if "value" in value and _holds_env(trail[-1]):
                            yield from self._named((*below, "value"), str(name), value, "value")
                    elif key == "annotations":
                        yield from (Spot((*below, each), value, each) for each in self.annotations if each in value)
                    elif _holds_env(key):
                        yield from self._entries(below, value)

    def _of_kind(self, trail: Trail, obj: Obj, of: Type) -> Iterator[Spot]:
        for field in self.fields:
            if (field.group, field.kind) == of and (value := dig(obj, *field.path)) is not None:
                if isinstance(value, dict):
                    yield from (Spot((*trail, *field.path, key), value, key) for key in value)
                else:
                    yield Spot((*trail, *field.path), dig(obj, *field.path[:-1]), field.path[-1])
        for field in self.named_fields:
            if (field.group, field.kind) == of and isinstance(entries := dig(obj, *field.path), dict):
                for key in entries:
                    yield from self._named((*trail, *field.path, key), key, entries, key)

    def _entries(self, trail: Trail, variables: Obj) -> Iterator[Spot]:
        """Env vars as a map, as in a chart's values: `NAME: text`, or `NAME: {value: text}`."""
        for name, value in variables.items():
            if type(value) in (str, int, float):
                yield from self._named((*trail, name), name, variables, name)
            elif type(value) is dict and "value" in value:
                yield from self._named((*trail, name, "value"), name, value, "value")

    def _named(self, trail: Trail, name: str, holder: Obj, key: str) -> Iterator[Spot]:
        value = holder[key]
        entry = name, value if type(value) is str else ""
        if entry not in self._verdicts:
            self._verdicts[entry] = (
                () if _compiled(self.names).search(name) else _spans(self.patterns, entry[1]) or None
            )
        if (spans := self._verdicts[entry]) is not None:
            yield Spot(trail, holder, key, spans)

    @cached_property
    def _verdicts(self) -> dict[tuple[str, str], tuple[Span, ...] | None]:
        """By name and value, for one call, since a workload's pods have the same. None where nothing is masked."""
        return {}


def _spans(patterns: tuple[str, ...], value: str) -> tuple[Span, ...]:
    """A change is masked a dozen times on its way, so a long value's few spans are kept, under its hash."""
    key = (patterns, hashlib.sha256(value.encode(errors="replace")).digest()) if len(value) > _LONG else None
    if key and (known := _searched.get(key)) is not None:
        return known
    matches = (match for pattern in patterns for match in _compiled(pattern).finditer(value))
    spans = tuple(sorted(match.span(1) for match in matches if match[1]))
    if key and len(spans) <= _MOST_SPANS_KEPT:
        if len(_searched) >= _MOST_VALUES_KEPT:
            _searched.clear()
        _searched[key] = spans
    return spans


def _holds_env(key: str | int) -> bool:
    """`env`, `extraEnv`, `envVars` and the like."""
    return type(key) is str and "env" in key.lower()
