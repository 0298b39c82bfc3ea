"""The size of JSON, known before it is parsed, and the limit on what callers send."""

from typing import NamedTuple

from gateway.model.errors import Code, Failure

MAX_VALUES = 200_000

_NO_STRUCTURE = bytes(set(range(256)) - set(b'",[{'))
_SLICE = 2**18


class Size(NamedTuple):
    length: int = 0
    values: int = 0
    lines: int = 0
    """Line breaks within strings. They cost little, until they are drawn."""

    @classmethod
    def of(cls, text: bytes) -> "Size":
        return cls(len(text), count_values(text), text.count(b"\\n"))

    def plus(self, other: "Size") -> "Size":
        return Size(self.length + other.length, self.values + other.values, self.lines + other.lines)

    @property
    def weight(self) -> int:
        """About the memory that it takes to receive, parse, mask and pass on this much."""
        return 4 * self.length + 100 * self.values


def count_values(text: bytes) -> int:
    """The commas and opening brackets outside strings."""
    if b"\\" in text:
        text = text.replace(b"\\\\", b"").replace(b'\\"', b"")
    marks = text.translate(None, _NO_STRUCTURE).replace(b'""', b"")
    count = inside = 0
    for start in range(0, len(marks), _SLICE):
        pieces = marks[start : start + _SLICE].split(b'"')
        count += sum(map(len, pieces[inside::2]))
        inside = (inside + len(pieces) - 1) % 2
    return count


def refuse_crowded(text: bytes) -> None:
    """Count before parsing: 10 MB of `[],` would hold the interpreter for seconds, and take hundreds of megabytes."""
    if len(text) > MAX_VALUES and count_values(text) > MAX_VALUES:
        raise Failure(
            Code.TOO_LARGE, f"A request holds at most {MAX_VALUES:,} JSON values. Send a manifest as text, in `yaml`."
        )
