"""Time-outs for clients that send or read too slowly, since they hold memory meanwhile."""

import asyncio

from starlette.types import Message, Receive, Send

from gateway import memory
from gateway.model.errors import Code, Failure

STALL_SECONDS = 10.0
BODY_SECONDS = 60.0

_PIECE = 2**18


class SlowBody(Failure):
    def __init__(self) -> None:
        limits = f"within {BODY_SECONDS:g} s, and without a pause of {STALL_SECONDS:g} s"
        super().__init__(Code.TIMEOUT, f"The request's body must arrive {limits}. Nothing was done: send it again.")


class Paced:
    """One request's `receive` and `send`."""

    def __init__(self, receive: Receive, send: Send) -> None:
        self._receive, self._send = receive, send
        self._left, self._whole, self._stalled, self._abandoned = BODY_SECONDS, False, False, False

    async def receive(self) -> Message:
        if self._whole:
            return await self._receive()
        clock = asyncio.get_running_loop().time
        started = clock()
        try:
            async with asyncio.timeout(min(STALL_SECONDS, self._left)):
                message = await self._receive()
        except TimeoutError:
            self._stalled = True
            raise SlowBody from None
        self._left -= clock() - started
        self._whole = not message.get("more_body")
        return message

    async def send(self, message: Message) -> None:
        """A large answer goes in pieces: the server would buffer it whole, for as long as the client likes."""
        if self._stalled and message["type"] == "http.response.start":
            message["headers"] = [*message["headers"], (b"connection", b"close")]
        body, share = message.get("body", b""), memory.current.get()
        if self._abandoned:
            return
        try:
            if len(body) > _PIECE and not message.get("more_body"):
                await self._send_in_pieces(message, body)
            else:
                # Even the first byte waits for a client that has left earlier answers unread.
                async with asyncio.timeout(STALL_SECONDS if share and share.held.size else None):
                    await self._send(message)
        except TimeoutError:
            self._abandoned = True  # The server closes the connection of an answer that is left unfinished.

    async def _send_in_pieces(self, message: Message, body: bytes) -> None:
        memory.keep_only(len(body))
        async with asyncio.timeout(BODY_SECONDS):
            for start in range(0, len(body), _PIECE):
                piece = {"body": body[start : start + _PIECE], "more_body": start + _PIECE < len(body)}
                await asyncio.wait_for(self._send({**message, **piece}), STALL_SECONDS)
