"""Goes through an object of any kind, and says what each of its values is called."""

from collections.abc import Iterator
from typing import Any

from gateway.masking.spots import Spot
from gateway.model.change import Trail
from gateway.model.kubernetes.objects import Obj, dig
from gateway.model.mask_rules import MaskRules

Type = tuple[str, str]
"""A group and a kind."""
Value = tuple[Trail, Any, str | int, str, str, bool]
"""The trail to its holder, the holder, its key there, its name, its text, and whether it is an env var or entry."""

# The API server searches by these, so a mask on one would only confirm guesses.
_LABELS = frozenset({"labels", "matchLabels", "matchExpressions", "selector", "nodeSelector"})
_NAMES = frozenset({"name", "generateName", "namespace", "kind", "apiVersion", "uid", "resourceVersion"})
_REFERENCES = frozenset({"image", "imageID", "key", "serviceAccount", "reason", "type", "phase", "fieldPath"})
_SKIPPED = _LABELS | {"managedFields"}
_SCALARS, _HOLDERS = frozenset({str, int, float}), frozenset({dict, list})

ANY_SECRET = "a1B2c3D4e5F6g7H8"
"""Stands for a value where only the name can be judged."""


def is_a_name(key: str | int) -> bool:
    """Whether a field names something. Such a field stays as it is when a Secret happens to hold the same."""
    return type(key) is str and (key in _REFERENCES or key.endswith("Name"))


class Walk:
    """Any kind can hold env vars, annotations, commands and whole objects, at any depth."""

    def __init__(self, rules: MaskRules, obj: Obj, of: Type) -> None:
        self.whole: list[Spot] = []
        """What is masked for its place alone."""
        self.values: list[Value] = []
        self.commands: list[tuple[Trail, list[str]]] = []
        self._rules = rules
        self._named: set[int] = set()
        self._env_maps: set[int] = set()
        self._pending: list[tuple[Trail, Any, str, bool]] = [((), obj, "", False)]
        self._of_kind((), obj, of)
        # It grows meanwhile, and so keeps a list's items in order.
        for trail, holder, name, in_env in self._pending:
            (self._list if type(holder) is list else self._map)(trail, holder, name, in_env)

    def _map(self, trail: Trail, holder: Obj, own_name: str, in_env: bool) -> None:
        """`own_name` is what its `value` is called. `in_env` says that it is one of the env vars."""
        if trail and type(kind := holder.get("kind")) is str:
            self._of_kind(trail, holder, (str(holder.get("apiVersion")).rpartition("/")[0], kind))
        has_entries = id(holder) in self._named or id(holder) in self._env_maps
        for key, value in holder.items():
            if (sort := type(value)) in _SCALARS:
                if key == "value" and not has_entries:
                    self.values.append((trail, holder, key, own_name, str(value), in_env))
                elif has_entries or key not in _NAMES:
                    self.values.append((trail, holder, key, key, str(value), has_entries))
            elif sort in _HOLDERS and (has_entries or key not in _SKIPPED or not _is_skipped(trail, key, value)):
                if id(holder) in self._named or (in_env and key == "value"):
                    # It should be a text. The API server quotes it when it says so.
                    self.values.append((trail, holder, key, key if has_entries else own_name, ANY_SECRET, True))
                if sort is dict and key == "annotations":
                    named = (each for each in self._rules.annotations if each in value)
                    self.whole += (Spot((*trail, key, each), value, each) for each in named)
                elif sort is dict and "env" in key.lower():
                    self._env_maps.add(id(value))
                self._pending.append(((*trail, key), value, own_name if key == "value" else key, has_entries))

    def _list(self, trail: Trail, items: list[Any], own_name: str, _: bool) -> None:
        in_env, flag, is_command = "env" in own_name.lower(), "", False
        seen: dict[str, int] = {}
        for index, item in enumerate(items):
            if type(item) is dict:
                step: str | int = index
                if type(name := item.get("name")) is str:
                    seen[name] = count = seen.get(name, 0) + 1
                    step = name if count == 1 else f"{name} #{count}"
                self._pending.append(((*trail, step), item, str(name or item.get("key") or own_name), in_env))
            elif type(item) is list:
                self._pending.append(((*trail, index), item, own_name, False))
            elif type(item) in _SCALARS:
                text = str(item)
                is_flag = text.startswith("-")
                self.values.append((trail, items, index, own_name if is_flag else flag or own_name, text, False))
                flag = text if is_flag and "=" not in text and " " not in text else ""
                is_command |= is_flag
        if is_command and all(type(item) is str for item in items):
            self.commands.append((trail, items))

    def _of_kind(self, trail: Trail, obj: Obj, of: Type) -> None:
        for field in self._rules.fields:
            if (field.group, field.kind) == of:
                self.whole += _all_of((*trail, *field.path), obj, field.path)
        for field in self._rules.named_fields:
            if (field.group, field.kind) == of and type(entries := dig(obj, *field.path)) is dict:
                self._named.add(id(entries))


def _all_of(trail: Trail, obj: Obj, path: tuple[str, ...]) -> Iterator[Spot]:
    if isinstance(value := dig(obj, *path), dict):
        yield from (Spot((*trail, key), value, key) for key in value)
    elif value is not None:
        yield Spot(trail, dig(obj, *path[:-1]), path[-1])


def _is_skipped(trail: Trail, key: str, value: Any) -> bool:
    if key in _LABELS:
        return key == "matchExpressions" or (type(value) is dict and all(type(each) is str for each in value.values()))
    # Half of an object can be its managedFields, which name fields and hold no values.
    return trail == ("metadata",)
