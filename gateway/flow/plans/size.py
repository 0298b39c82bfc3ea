"""The limit on a plan's size, which is held whole while it is proposed, shown or run."""

from collections.abc import Iterable

from gateway.model.change import Rehearsal
from gateway.model.errors import Code, Failure
from gateway.model.formats.json_limits import Size

MAX_SIZE = Size(40 * 2**20, 2_500_000)
"""A manifest of 10 MB that updates its objects counts three times."""


def objects_of(rehearsals: Iterable[Rehearsal]) -> list[object]:
    return [(each.change.body, each.effect.before, each.effect.after) for each in rehearsals]


def check_size(size: Size) -> None:
    if size.length > MAX_SIZE.length or size.values > MAX_SIZE.values:
        raise Failure(
            Code.TOO_LARGE,
            f"A plan holds at most {MAX_SIZE.length // 2**20} MB and {MAX_SIZE.values:,} values, counting each object "
            "as it is sent, as it is, and as it will be. Split it into several, by manifest or by `labelSelector`.",
        )
