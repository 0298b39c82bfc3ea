"""What a kubelet sends for a container's log."""

import re
from io import BytesIO
from typing import NamedTuple

# A kubelet sends its status line before it opens the log, so these errors come as the whole text of a 200.
LOST = re.compile(
    r"(unable to retrieve container logs for |failed to (try resolving symlinks in path|open log file) \")[^\n]*"
)
_SMALLEST_PART = 4096  # bytes; containerd's parts are of 16,384
_TIME = re.compile(r"^\d{4}-\d\d-\d\dT[\d:.]+(?:Z|[+-]\d\d:\d\d) ", re.MULTILINE)


class Log(NamedTuple):
    text: str
    fetched: int
    """How many bytes the cluster sent."""
    most_parts: int
    """In how many parts, at most, the runtime has stored those."""


def most_parts(body: bytes) -> int:
    return sum(1 + len(line) // _SMALLEST_PART for line in BytesIO(body))


def from_first_whole_line(timed: str) -> str:
    """A log that was asked for with `timestamps`, without them. The rest of a line that began earlier has none."""
    if not (_TIME.match(timed) or LOST.fullmatch(timed)):
        timed = timed.partition("\n")[2]
    return _TIME.sub("", timed)
