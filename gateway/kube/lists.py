"""One request's worth of a list: what to ask for, and what comes back."""

from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from gateway.model.kubernetes.objects import Obj

T = TypeVar("T")
Row = list[Any]

AS_OBJECTS = "application/json"
AS_METADATA = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json"
AS_TABLE = "application/json;as=Table;g=meta.k8s.io;v=v1,application/json"


@dataclass(frozen=True, slots=True)
class Selectors:
    label: str | None = None
    field: str | None = None

    def with_fields(self, fields: dict[str, str | None]) -> "Selectors":
        """Narrowed to those of the fields that have a value."""
        escapes = str.maketrans({character: "\\" + character for character in "\\,="})
        terms = [f"{key}={value.translate(escapes)}" for key, value in fields.items() if value]
        return Selectors(self.label, ",".join(filter(None, [self.field, *terms])) or None)


@dataclass(frozen=True, slots=True)
class Span:
    """`size` items, from the server's continue token or else from the start of the list as it was at `version`."""

    size: int
    token: str = ""
    version: str = ""


@dataclass(frozen=True, slots=True)
class Chunk(Generic[T]):
    items: list[T]
    token: str
    """Where the next chunk starts; "" after the last."""
    version: str
    columns: tuple[str, ...] = ()
    remaining: int | None = None
    """How many items follow, where the server says so."""

    @classmethod
    def of(cls, answer: Obj, items: list[T], columns: tuple[str, ...] = ()) -> "Chunk[T]":
        metadata = answer.get("metadata") or {}
        token, version = metadata.get("continue", ""), metadata.get("resourceVersion", "")
        return cls(items, token, version, columns, metadata.get("remainingItemCount") if token else 0)


def parameters(selectors: Selectors, span: Span | None) -> dict[str, str]:
    given = {"labelSelector": selectors.label, "fieldSelector": selectors.field}
    if span:
        given |= {"limit": str(span.size), "continue": span.token}
        if span.version and not span.token:
            given |= {"resourceVersion": span.version, "resourceVersionMatch": "Exact"}
    return {key: value for key, value in given.items() if value}
