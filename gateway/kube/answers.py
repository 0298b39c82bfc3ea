"""Reads an HTTP answer, within a limit and within the budget of memory."""

import aiohttp

from gateway import memory
from gateway.model.errors import Code, Failure
from gateway.model.formats.json_limits import Size, count_values

_WORTH_COUNTING = 2**15


async def read_answer(answer: aiohttp.ClientResponse, max_bytes: int) -> bytes:
    """The current work is charged for the bytes as they come, and then for what they will be parsed into."""
    chunks, size = [], 0
    with memory.loan() as loan:
        try:
            while not answer.content.at_eof():
                chunks.append(await answer.content.readany())
                if (size := size + len(chunks[-1])) > max_bytes:
                    raise Failure(Code.TOO_LARGE, f"The cluster's answer is over {max_bytes:,} bytes. Ask for less.")
                await memory.take(len(chunks[-1]))
            await memory.take(Size(size).weight - size)
            body = b"".join(chunks)
            chunks.clear()
            if answer.content_type.endswith("json"):
                values = count_values(body) if size > _WORTH_COUNTING else size // 16
                await memory.take(Size(values=values).weight)
        except Failure:
            chunks.clear()  # The traceback would keep them after the loan has ended.
            answer.close()
            raise
        loan.kept = True
    return body
