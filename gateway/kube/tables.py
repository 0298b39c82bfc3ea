"""Server-side Tables, which hold kubectl's columns at a tenth of the objects' size, and how masks apply to them."""

import re
from typing import Any

import orjson

from gateway.kube.lists import Chunk, Row, Selectors
from gateway.model.errors import Code, Failure
from gateway.model.kubernetes.objects import Obj, dig, strings
from gateway.model.kubernetes.resources import CONFIG_MAPS, SECRETS
from gateway.model.masks import REDACTED, Masks
from gateway.model.target import Resource

# Their columns count these entries and show none.
_COUNTED = {(kind.type, key) for kind in (SECRETS, CONFIG_MAPS) for key in ("data", "stringData", "binaryData")}


def as_table(answer: Obj) -> Obj:
    """The answer itself, unless it is from an aggregated API that has no Tables and sent objects."""
    if "columnDefinitions" in answer:
        return answer
    paths = {"Name": ("metadata", "name"), "Status": ("status", "phase"), "Created": ("metadata", "creationTimestamp")}
    rows = [{"cells": [dig(obj, *path) for path in paths.values()], "object": obj} for obj in answer["items"] or ()]
    return {"metadata": answer.get("metadata"), "columnDefinitions": [{"name": name} for name in paths], "rows": rows}


def cells(table: Obj, *, with_namespace: bool) -> Chunk[Row]:
    columns, rows = tuple(column["name"] for column in table["columnDefinitions"]), table["rows"] or ()
    if not with_namespace:
        return Chunk.of(table, [row["cells"] for row in rows], columns)
    placed = [[row["object"]["metadata"]["namespace"], *row["cells"]] for row in rows]
    return Chunk.of(table, placed, ("Namespace", *columns))


def may_show_masked(resource: Resource, masks: Masks) -> bool:
    """A custom resource's printer columns can show any of its fields. Those of built-in kinds show no env var."""
    if "." in resource.group and not resource.group.endswith(".k8s.io"):
        return True
    return any((resource.type, *path) not in _COUNTED for path in _masked_paths(resource, masks))


def mask_row(row: Obj, resource: Resource, masks: Masks) -> None:
    """Cover the cells that show what is masked in the row's object. A Table doesn't say where a cell comes from."""
    values = [spot.holder[spot.key] for spot in masks.spots(row["object"], resource.type)]
    texts = {text for value in values for text in (_text(value), *strings(value)) if text}
    name = row["object"]["metadata"]["name"]
    if texts:
        row["cells"] = [REDACTED if cell != name and _shows(_text(cell), texts) else cell for cell in row["cells"]]


def _text(value: Any) -> str:
    return value if isinstance(value, str) else orjson.dumps(value).decode()


def _shows(cell: str, texts: set[str]) -> bool:
    if not cell.startswith(("{", "[", "map[")):
        return cell in texts
    try:
        return not texts.isdisjoint(strings(orjson.loads(cell))) or any(text in cell for text in texts)
    except orjson.JSONDecodeError:
        return any(text in cell for text in texts)


def refuse_guessing(resource: Resource, selectors: Selectors, masks: Masks) -> None:
    """Selecting by a masked field would confirm a guess at its value."""
    selected = [term.strip() + "." for term in re.findall(r"(?:^|,)([^,=!]+)", selectors.field or "")]
    if selectors.label:
        selected.append("metadata.labels.")
    for path in _masked_paths(resource, masks) if selected else ():
        masked = ".".join(path) + "."
        if any(field.startswith(masked) or masked.startswith(field) for field in selected):
            raise Failure(
                Code.POLICY_DENIED, f"The policy masks {masked[:-1]} of a {resource.kind}: select by something else."
            )


def _masked_paths(resource: Resource, masks: Masks) -> list[tuple[str, ...]]:
    return [field.path for field in (*masks.fields, *masks.named_fields) if (field.group, field.kind) == resource.type]
