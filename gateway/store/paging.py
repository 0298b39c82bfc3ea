"""Keyset paging: a page costs the same however many rows lie before it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from sqlalchemy import Column, Connection, Row, Select, literal, tuple_

from gateway.model.errors import invalid

T = TypeVar("T")
MAX_LIMIT = 2000


@dataclass(frozen=True, slots=True)
class Page(Generic[T]):
    items: list[T]
    cursor: str
    """Where the next page starts; "" on the last."""


def page_of(
    connection: Connection,
    queries: Iterable[Select[Any]],
    order: tuple[Column[Any], Column[Any]],
    cursor: str,
    limit: int,
    *,
    ascending: bool = False,
) -> Page[Row[Any]]:
    """A page of the rows that any of the queries finds. Joined by OR, they could not each follow an index."""
    limit = max(1, min(limit, MAX_LIMIT))
    after = [_after(order, cursor, ascending)] if cursor else []
    direction = order if ascending else [column.desc() for column in order]
    runs = [connection.execute(query.where(*after).order_by(*direction).limit(limit + 1)).all() for query in queries]

    def key(row: Row[Any]) -> tuple[Any, ...]:
        return tuple(getattr(row, column.name) for column in order)

    rows: Sequence[Row[Any]] = (
        runs[0]
        if len(runs) == 1
        else sorted({key(row): row for run in runs for row in run}.values(), key=key, reverse=not ascending)
    )
    return Page(list(rows[:limit]), "{}.{}".format(*key(rows[limit - 1])) if len(rows) > limit else "")


def _after(order: tuple[Column[Any], Column[Any]], cursor: str, ascending: bool) -> Any:
    first, _, second = cursor.partition(".")
    try:
        values = [_integer(first), second if order[1].type.python_type is not int else _integer(second)]
    except ValueError:
        raise invalid("That is not a cursor of this list. Start again from the first page.") from None
    position = tuple_(*(literal(value, column.type) for value, column in zip(values, order, strict=True)))
    return tuple_(*order) > position if ascending else tuple_(*order) < position


def _integer(text: str) -> int:
    if abs(number := int(text)) >= 1 << 63:
        raise ValueError
    return number
