"""Timing, memory, and printing."""

import asyncio
import statistics
import time
from contextlib import asynccontextmanager
from typing import NamedTuple

import psutil


class Timing(NamedTuple):
    ms: float
    """The median."""
    result: object


async def timed(work):
    start = time.perf_counter()
    result = await work()
    return Timing((time.perf_counter() - start) * 1000, result)


async def interleaved(*works, seconds=2.0, turn=0.1, at_least=5, pause=0):
    """Each work's median. They take turns, and turns at going first, so that drift in the machine hits all alike.

    A turn is as many calls as fit in `turn` seconds, and at least one. Before each turn, all rest for `pause`.
    """
    samples = [[] for _ in works]
    for work in works:
        await work()
    end, turns = time.monotonic() + seconds, list(zip(works, samples, strict=True))
    while min(map(len, samples)) < at_least or time.monotonic() < end:
        for work, own in turns:
            await asyncio.sleep(pause)
            until = time.monotonic() + turn
            own.append(await timed(work))
            while time.monotonic() < until:
                own.append(await timed(work))
        turns.reverse()
    return [Timing(statistics.median(each.ms for each in own), own[-1].result) for own in samples]


def megabytes(pid):
    """Resident memory of a process and all below it."""
    process = psutil.Process(pid)
    return sum(each.memory_info().rss for each in (process, *process.children(recursive=True))) / 2**20


@asynccontextmanager
async def peak_memory(pid):
    """Gives a list whose only item is, after the block, the most megabytes that were seen."""
    peak = [megabytes(pid)]

    async def watch():
        while True:
            await asyncio.sleep(0.1)
            peak[0] = max(peak[0], megabytes(pid))

    watching = asyncio.create_task(watch())
    try:
        yield peak
    finally:
        watching.cancel()
        peak[0] = max(peak[0], megabytes(pid))


def table(title, columns, rows):
    def cell(value):
        if isinstance(value, float):
            return f"{value:,.2f}" if value < 10 else f"{value:,.1f}" if value < 100 else f"{value:,.0f}"
        return f"{value:,}" if isinstance(value, int) else value or ""

    lines = [columns, ["---", *["---:"] * (len(columns) - 1)], *([*map(cell, row)] for row in rows)]
    padded = ([*line, *[""] * (len(columns) - len(line))] for line in lines)
    print(f"\n### {title}\n", *(f"| {' | '.join(line)} |" for line in padded), sep="\n", flush=True)
