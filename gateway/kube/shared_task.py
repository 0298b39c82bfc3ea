"""Work that concurrent callers share."""

import asyncio
from collections.abc import Callable, Coroutine, Hashable
from typing import Any, Generic, TypeVar

from gateway import memory

_T = TypeVar("_T")


class SharedTasks(Generic[_T]):
    """At most one run at a time for each key. A caller that gives up does not stop it for the others."""

    def __init__(self) -> None:
        self._running: dict[Hashable, asyncio.Task[_T]] = {}

    async def join(self, start: Callable[[], Coroutine[Any, Any, _T]], key: Hashable = None) -> _T:
        async def run() -> _T:
            try:
                return await start()
            finally:
                del self._running[key]

        if key not in self._running:
            self._running[key] = asyncio.create_task(run(), context=memory.uncharged())
            # Every caller may have left, and a failure that nobody has fetched would be logged.
            self._running[key].add_done_callback(lambda task: task.cancelled() or task.exception())
        return await asyncio.shield(self._running[key])

    async def close(self) -> None:
        tasks = list(self._running.values())
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        self._running.clear()
