"""The size of values that have been parsed already."""

import asyncio
from collections.abc import Iterable

import orjson

from gateway.model.formats.json_limits import Size


async def size_of(parts: Iterable[object]) -> Size:
    size = Size()
    for part in parts:
        size = size.plus(Size.of(orjson.dumps(part)))
        await asyncio.sleep(0)  # Other calls must not wait for a whole large plan.
    return size
