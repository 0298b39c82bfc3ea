"""Applies the masks that the policy hands out. What to mask is not decided here."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

from pydantic import BaseModel, ConfigDict, field_validator

from gateway.model.objects import Obj, clone, dig, tidy

REDACTED = "<redacted>"
UNCHANGED = "<redacted: unchanged>"
REPLACED = "<redacted: old value>"
CHANGED = "<redacted: changed>"
MARKERS = (REDACTED, UNCHANGED, REPLACED, CHANGED)

Type = tuple[str, str]
Trail = tuple[str | int, ...]


class Spot(NamedTuple):
    """A value with something to mask: the stretches in `spans`, or all of it if there are none."""

    trail: Trail
    holder: Obj
    key: str
    spans: tuple[tuple[int, int], ...] = ()

    @property
    def secrets(self) -> list[Any]:
        value = self.holder[self.key]
        return [value[start:end] for start, end in self.spans] or [value]

    def cover(self, marker: str) -> None:
        value = self.holder[self.key]
        if not self.spans:
            self.holder[self.key] = marker
            return
        kept, position = [], 0
        for start, end in self.spans:
            if end > position:
                kept.append(value[position:start])
                position = end
        self.holder[self.key] = marker.join([*kept, value[position:]])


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
    """Annotations that hold a copy of the object, or a credential."""

    @field_validator("names", "patterns")
    @classmethod
    def _compiles(cls, value: str | tuple[str, ...]) -> str | tuple[str, ...]:
        try:
            if isinstance(value, str):
                re.compile(value)
            elif not all(re.compile(pattern).groups for pattern in value):
                raise ValueError("each pattern needs a group around the part to mask")
        except re.error as error:
            raise ValueError(f"not a regular expression: {error}") from None
        return value

    def hide(self, obj: Obj, of: Type) -> Obj:
        """Tidy and mask an object in place. `of` is its group and kind, which the items of a list don't carry."""
        for spot in list(self.spots(tidy(obj), of)):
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

    def spots(self, obj: Obj, of: Type) -> Iterator[Spot]:
        """Every value of an object that has something to mask."""
        for field in self.fields:
            if (field.group, field.kind) == of and (value := dig(obj, *field.path)) is not None:
                if isinstance(value, dict):
                    yield from (Spot((*field.path, key), value, key) for key in value)
                else:
                    yield Spot(field.path, dig(obj, *field.path[:-1]), field.path[-1])
        for field in self.named_fields:
            if (field.group, field.kind) == of and isinstance(entries := dig(obj, *field.path), dict):
                for key in entries:
                    yield from self._named((*field.path, key), key, entries, key)
        if isinstance(annotations := dig(obj, "metadata", "annotations"), dict):
            yield from (Spot(("annotations", key), annotations, key) for key in self.annotations if key in annotations)
        for trail, variable in _env_vars(obj):
            yield from self._named(trail, str(variable.get("name", "")), variable, "value")

    def _named(self, trail: Trail, name: str, holder: Obj, key: str) -> Iterator[Spot]:
        value = holder[key]
        if re.search(self.names, name):
            yield Spot(trail, holder, key)
        elif isinstance(value, str):
            spans = sorted(match.span(1) for pattern in self.patterns for match in re.finditer(pattern, value))
            if spans:
                yield Spot(trail, holder, key, tuple(spans))


def _env_vars(obj: Obj) -> Iterator[tuple[Trail, Obj]]:
    """The env vars with a literal value, wherever a kind keeps them: `env`, `extraEnv`, `envVars` and the like."""
    pending: list[tuple[Trail, Obj]] = [((), obj)]
    while pending:
        trail, mapping = pending.pop()
        for key, value in mapping.items():
            if type(value) is dict:
                pending.append(((*trail, key), value))
            elif type(value) is list:
                for index, item in enumerate(value):
                    if type(item) is dict:
                        name = item.get("name")
                        below = (*trail, key, name if type(name) is str else index)
                        if "value" in item and "env" in key.lower():
                            yield below, item
                        else:
                            pending.append((below, item))
