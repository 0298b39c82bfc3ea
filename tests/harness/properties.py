"""Runs hypothesis, which is synchronous, in a thread, with a way back into the tests' event loop."""

import asyncio


async def in_thread(check):
    """`check` is called with `run`, which carries out a coroutine on this loop and returns its result."""
    loop = asyncio.get_running_loop()
    await asyncio.to_thread(check, lambda coroutine: asyncio.run_coroutine_threadsafe(coroutine, loop).result())
