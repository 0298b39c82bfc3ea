"""Follows a policy folder: copy, check, and hand on what is sound."""

import asyncio
from collections.abc import AsyncIterator, Collection
from pathlib import Path

from gateway.model.errors import SetupError
from gateway.policy.bundle import Bundle
from gateway.policy.source import Source

POLL_SECONDS = 0.5
SETTLE_SECONDS = 0.2


async def edits(folder: Path, current: Source, clusters: Collection[str]) -> AsyncIterator[Bundle | str]:
    """For each edit, the checked bundle, or else what is wrong with it.

    It polls, because file events miss a ConfigMap's swap of links and some network file systems.
    """
    handled: Source | str = current
    while True:
        await asyncio.sleep(POLL_SECONDS)
        seen = await asyncio.to_thread(_read, folder)
        while seen != handled:
            # The first half of a file that is being saved can be sound, so take only what has stood still.
            await asyncio.sleep(SETTLE_SECONDS)
            earlier, seen = seen, await asyncio.to_thread(_read, folder)
            if seen == earlier:
                handled = seen
                yield seen if isinstance(seen, str) else await _checked(seen, clusters)


def _read(folder: Path) -> Source | str:
    try:
        return Source.read(folder)
    except SetupError as error:
        return str(error)


async def _checked(source: Source, clusters: Collection[str]) -> Bundle | str:
    try:
        bundle = await asyncio.to_thread(Bundle.of, source, clusters)
        await bundle.check()
    except Exception as error:  # Whatever an edit holds, the next one must still be loaded.
        return str(error) if isinstance(error, SetupError) else f"The edit could not be checked: {error!r}"
    return bundle
