"""Several requests at once."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from typing import TypeVar

T = TypeVar("T")

AT_ONCE = 16
"""The most requests that one piece of work has in flight."""


async def together(calls: Iterable[Callable[[], Awaitable[T]]]) -> list[T]:
    """The results in order, a few requests at a time. The first failure is raised, and ends the others."""
    slots = asyncio.Semaphore(AT_ONCE)

    async def run(call: Callable[[], Awaitable[T]]) -> T:
        async with slots:
            return await call()

    calls = list(calls)
    if len(calls) == 1:
        return [await calls[0]()]
    tasks = [asyncio.create_task(run(call)) for call in calls]
    try:
        return await asyncio.gather(*tasks)
    finally:
        for task in tasks:
            task.cancel()
