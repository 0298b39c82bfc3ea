"""A loopback TCP relay that makes a server seem far away: `python -m benchmarks.relay PORT SERVER_PORT`.

It holds each piece of data for half a round trip, in order, and takes in more meanwhile, so it limits no bandwidth.
"""

import asyncio
import sys
import time
from contextlib import closing, suppress

import uvloop

ROUND_TRIP = 0.020


async def _carry(reader, writer, established):
    """One direction. Nothing sets out before the TCP handshake is done, at the time `established`."""
    on_the_way = asyncio.Queue()

    async def receive():
        data = True
        while data:
            try:
                data = await reader.read(2**20)
            except OSError:
                data = b""
            on_the_way.put_nowait((max(time.monotonic(), established) + ROUND_TRIP / 2, data))

    async def deliver():
        data = True
        while data:
            due, data = await on_the_way.get()
            # The loop's timers count whole milliseconds, and may fire up to one early.
            while (left := due - time.monotonic()) > 0.0005:  # noqa: ASYNC110
                await asyncio.sleep(left)
            if writer.is_closing():
                continue
            if data:
                writer.write(data)
            else:
                writer.write_eof()

    await asyncio.gather(receive(), deliver())


async def serve(port, server_port):
    async def connected(from_client, to_client):
        established = time.monotonic() + ROUND_TRIP
        with suppress(OSError), closing(to_client):
            from_server, to_server = await asyncio.open_connection("127.0.0.1", server_port)
            with closing(to_server):
                await asyncio.gather(
                    _carry(from_client, to_server, established), _carry(from_server, to_client, established)
                )

    server = await asyncio.start_server(connected, "127.0.0.1", port, backlog=1024)
    await server.serve_forever()


if __name__ == "__main__":
    uvloop.run(serve(*map(int, sys.argv[1:])))
