"""A request's body. The SDK refuses one that is too large or too deep as well, but doesn't say what the limit is."""

import orjson
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from gateway import memory
from gateway.model.errors import Code, Failure
from gateway.model.formats.json_limits import MAX_VALUES, Size, refuse_crowded
from gateway.model.kubernetes.objects import MAX_DEPTH

MAX_BODY_BYTES = 10 * 2**20

_BUFFERED_BYTES = 2**17
"""A connection buffers about this much anyway, so such a body is read before it is charged."""
_UNREADABLE = (
    f"Parse error: the body is not JSON in UTF-8, is nested deeper than the limit of {MAX_DEPTH} levels, "
    "or holds half of a surrogate pair, such as \\ud800."
)


async def read_body(request: Request) -> bytes:
    """A body that is too large is read no further, whether or not it declares its length."""
    if (declared := int(request.headers.get("content-length", 0))) > MAX_BODY_BYTES:
        raise _too_large()
    chunks, size, reserved = [], 0, False
    async for chunk in request.stream():
        if (size := size + len(chunk)) > MAX_BODY_BYTES:
            raise _too_large()
        chunks.append(chunk)
        if max(size, declared) > _BUFFERED_BYTES and not reserved:
            # All at once: uploads that each held a part of what they need could wait for each other.
            await memory.take(_weight(declared or MAX_BODY_BYTES), with_turn=False)
            reserved = True
    if reserved:
        memory.keep_only(_weight(size))
    else:
        await memory.take(_weight(size), with_turn=False)
    refuse_crowded(body := b"".join(chunks))
    return body


def _weight(length: int) -> int:
    """Any part of a body may be values, even a string, since an argument can be JSON that is sent as text."""
    return Size(length, min(length // 3, MAX_VALUES)).weight


def _too_large() -> Failure:
    return Failure(Code.TOO_LARGE, "A request holds at most 10 MB. Split the manifest over several steps.")


async def hand_over(app: ASGIApp, body: bytes, scope: Scope, receive: Receive, send: Send) -> None:
    """Give the app a body that has been read, and add the possible causes to its bare "Parse error"."""
    unread = [{"type": "http.request", "body": body}]
    held: list[Message] = []

    async def replay() -> Message:
        return unread.pop() if unread else await receive()

    async def explain(message: Message) -> None:
        if message.get("status") == 400:
            held.append(message)
        elif held and b'"message":"Parse error"' in message.get("body", b""):
            answer = orjson.loads(message["body"])
            answer["error"]["message"] = _UNREADABLE
            await Response(orjson.dumps(answer), held.pop()["status"], media_type="application/json")(
                scope, receive, send
            )
        else:
            if held:
                await send(held.pop())
            await send(message)

    await app(scope, replay, explain)
