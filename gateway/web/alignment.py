"""Which lines two texts share, in close to linear time.

difflib alone is quadratic or worse on repeated lines. Here lines that are unique on both sides anchor the rest, and
difflib gets only small stretches. A stretch that stays unmatched shows as removed and added, so nothing is hidden.
"""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher

Pair = tuple[int, int]

_SMALL = 40 * 40
_DEEPEST = 6


def shared_lines(old: Sequence[str], new: Sequence[str]) -> list[Pair]:
    """The positions of equal lines, rising on both sides."""
    return list(_shared(old, new, 0, 0, _DEEPEST))


def _shared(old: Sequence[str], new: Sequence[str], x: int, y: int, depth: int) -> Iterator[Pair]:
    head, tail = common_ends(old, new)
    yield from ((x + index, y + index) for index in range(head))
    old_end, new_end = len(old) - tail, len(new) - tail
    if head < min(old_end, new_end):
        yield from _middle(old[head:old_end], new[head:new_end], x + head, y + head, depth)
    yield from ((x + old_end + index, y + new_end + index) for index in range(tail))


def common_ends(old: Sequence[str], new: Sequence[str]) -> Pair:
    """How many items match at the start, and how many of the rest at the end."""
    shortest = min(len(old), len(new))
    head = next((index for index in range(shortest) if old[index] != new[index]), shortest)
    tail = next((index for index in range(shortest - head) if old[-1 - index] != new[-1 - index]), shortest - head)
    return head, tail


def _middle(old: Sequence[str], new: Sequence[str], x: int, y: int, depth: int) -> Iterator[Pair]:
    if len(old) * len(new) <= _SMALL:
        for left, right, size in SequenceMatcher(None, old, new, autojunk=False).get_matching_blocks():
            yield from ((x + left + index, y + right + index) for index in range(size))
    elif depth and (anchors := _anchors(old, new)):
        i = j = 0
        for left, right in anchors:
            yield from _shared(old[i:left], new[j:right], x + i, y + j, depth - 1)
            yield x + left, y + right
            i, j = left + 1, right + 1
        yield from _shared(old[i:], new[j:], x + i, y + j, depth - 1)
    else:
        yield from (
            (x + index, y + index) for index, pair in enumerate(zip(old, new, strict=False)) if len({*pair}) < 2
        )


def _anchors(old: Sequence[str], new: Sequence[str]) -> list[Pair]:
    """The longest run, in the same order on both sides, of lines that each side has once."""
    in_old, in_new = Counter(old), Counter(new)
    positions = {line: index for index, line in enumerate(new) if in_new[line] == in_old[line] == 1}
    ends: list[Pair] = []
    previous: dict[Pair, Pair | None] = {}
    for pair in ((index, positions[line]) for index, line in enumerate(old) if line in positions):
        length = bisect_left(ends, pair[1], key=lambda end: end[1])
        previous[pair] = ends[length - 1] if length else None
        ends[length : length + 1] = [pair]
    run, last = [], ends[-1] if ends else None
    while last:
        run.append(last)
        last = previous[last]
    return run[::-1]
