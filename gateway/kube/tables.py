"""Server-side Tables, which hold kubectl's columns at a tenth of the objects' size."""

from gateway.kube.lists import Chunk, Row
from gateway.model.kubernetes.objects import Obj, dig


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
