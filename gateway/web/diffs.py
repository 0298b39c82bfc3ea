"""A change as a YAML diff, in HTML. Only unchanged lines are ever left out of view."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from html import escape
from itertools import groupby
from typing import Any

from markupsafe import Markup

from gateway.model.formats.yaml_writer import write_yaml
from gateway.model.kubernetes.objects import Obj
from gateway.model.text import counted, visible
from gateway.web.alignment import common_ends, shared_lines

_CONTEXT = 2
_FIRST = {"apiVersion": 0, "kind": 1, "metadata": 2, "name": 3, "image": 4}
_WORDS = re.compile(r"\w+|.")
_LONGEST_MARKED = 2000
_LONGEST_BLOCK = 2000
"""Changed lines in a row. Past this, an element for each would take many times the memory of the text."""

Row = tuple[str, str]
"""A sign (space, - or +) and a line."""


@dataclass(frozen=True, slots=True)
class Diff:
    html: Markup
    added: int
    removed: int
    has_gaps: bool = False


def yaml_diff(before: Obj | None, after: Obj | None) -> Diff:
    old, new = _lines(before), _lines(after)
    if not (old and new):
        # One element for the whole object, or thousands of deletes would be more than a phone can hold.
        html = _element("ins", "+", new) if new else _element("del", "-", old) if old else ""
        return Diff(Markup(html), len(new), len(old))
    shared = shared_lines(old, new)
    rows: list[Row] = []
    i = j = 0
    for left, right in [*shared, (len(old), len(new))]:
        rows += [("-", line) for line in old[i:left]] + [("+", line) for line in new[j:right]]
        rows += [(" ", line) for line in old[left : left + 1]]
        i, j = left + 1, right + 1
    in_view = _in_view(rows)
    return Diff(Markup("".join(_html(rows, in_view))), len(new) - len(shared), len(old) - len(shared), not all(in_view))


def _lines(obj: Obj | None) -> list[str]:
    return [] if obj is None else write_yaml(_displayed(obj)).split("\n")[:-1]


def _displayed(value: Any) -> Any:
    """Keys in one order on both sides, and text that can be written line by line whatever it holds."""
    if isinstance(value, dict):
        keys = sorted(value, key=lambda key: (_FIRST.get(key, len(_FIRST)), key))
        return {_spelled_out(key): _displayed(value[key]) for key in keys}
    if isinstance(value, list):
        return [_displayed(item) for item in value]
    return _spelled_out(value) if isinstance(value, str) else value


def _spelled_out(text: str) -> str:
    """The brackets tell an invisible character from text that spells its escape, so the two never compare equal."""
    if text.isascii() and text.isprintable():
        return text
    odd = (char for char in set(text) - {"\n", "\t"} if char == "⟦" or not char.isprintable() or visible(char) != char)
    return text.translate({ord(char): f"⟦{ascii(char)[1:-1]}⟧" for char in odd})


def _in_view(rows: Sequence[Row]) -> list[bool]:
    """Each changed line, its neighbours, and the keys above it that say where in the object it is."""
    # A list's dashes stand in its key's column, and an item's first line holds its name.
    depths = [len(line) - len(text) + text.startswith("- ") for _, line in rows for text in [line.lstrip(" ")]]
    in_view = [False] * len(rows)
    parents: list[int] = []
    for index, (sign, line) in enumerate(rows):
        if line.strip():
            while parents and depths[parents[-1]] >= depths[index]:
                parents.pop()
            parents.append(index)
        if sign != " ":
            # The tail of a deeper block above would look as if it belonged to the last key in view.
            first = index
            while first > max(0, index - _CONTEXT) and depths[first - 1] <= depths[first]:
                first -= 1
            for near in (*parents, *range(first, min(len(rows), index + _CONTEXT + 1))):
                in_view[near] = True
    return in_view


def _html(rows: Sequence[Row], in_view: Sequence[bool]) -> Iterator[str]:
    for changed, run in groupby(zip(rows, in_view, strict=True), lambda each: each[0][0] != " "):
        block = list(run)
        if changed:
            yield from _changed(*([line for (sign, line), _ in block if sign == side] for side in "-+"))
            continue
        # Between two changes the gaps are counted once, so that the keys which lead to the next read as one path.
        label = f"<i>⋯ {counted(sum(not shown for _, shown in block), 'unchanged line')}</i>"
        for shown, part in groupby(block, lambda each: each[1]):
            lines = [line for (_, line), _ in part]
            if shown:
                yield from (_element("span", " ", [line]) for line in lines)
            else:
                yield f'<span class="gap">{label}{_element("span", " ", lines)}</span>'
                label = ""


def _changed(removed: list[str], added: list[str]) -> Iterator[str]:
    if len(removed) + len(added) > _LONGEST_BLOCK:
        yield from (_element(*side) for side in (("del", "-", removed), ("ins", "+", added)) if side[2])
        return
    if len(removed) != len(added):
        yield from (_element("del", "-", [line]) for line in removed)
        yield from (_element("ins", "+", [line]) for line in added)
        return
    pairs = [_marked(old, new) for old, new in zip(removed, added, strict=True)]
    yield from (f"<del>- {old}\n</del>" for old, _ in pairs)
    yield from (f"<ins>+ {new}\n</ins>" for _, new in pairs)


def _marked(old: str, new: str) -> list[str]:
    """Both lines as HTML, with the words that differ marked."""
    if max(len(old), len(new)) > _LONGEST_MARKED:
        return [escape(old), escape(new)]
    sides = _WORDS.findall(old), _WORDS.findall(new)
    head, tail = common_ends(*sides)
    parts = ((words[:head], words[head : len(words) - tail], words[len(words) - tail :]) for words in sides)
    return ["{}<mark>{}</mark>{}".format(*(escape("".join(words)) for words in part)) for part in parts]


def _element(tag: str, sign: str, lines: Sequence[str]) -> str:
    text = f"\n{sign} ".join(lines)
    return f"<{tag}>{sign} {escape(text)}\n</{tag}>"
