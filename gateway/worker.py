"""Takes work on large objects off the event loop, so that one caller's manifest doesn't stall the others."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import ParamSpec, TypeVar

import orjson

P = ParamSpec("P")
T = TypeVar("T")

_LIGHT_BYTES = 32_000
# One thread: each further one would only take turns at the interpreter's lock away from the loop.
_WORKER = ThreadPoolExecutor(1, thread_name_prefix="worker")


async def in_thread_if_large(load: object, work: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """`load` is the JSON that the work goes through. If it is small, the work is done here and now."""
    if len(orjson.dumps(load)) <= _LIGHT_BYTES:
        return work(*args, **kwargs)
    return await asyncio.wrap_future(_WORKER.submit(work, *args, **kwargs))
