"""The API server's only way out: an HTTP CONNECT proxy that dials nothing but 127.0.0.1.

Pod and Service addresses are made up, and might be real hosts on this machine's network.
"""

import asyncio
from contextlib import closing, suppress

from gateway.sandbox.nodes.kubelet import Kubelet


class Network:
    def __init__(self, kubelet: Kubelet) -> None:
        self._kubelet = kubelet

    async def tunnel(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with closing(writer), suppress(OSError, asyncio.IncompleteReadError):
            host, _, port = (await reader.readuntil(b"\r\n\r\n")).split()[1].decode().rpartition(":")
            try:
                far_reader, far_writer = await asyncio.open_connection("127.0.0.1", self._local_port(host, port))
            except (OSError, ValueError, OverflowError):
                writer.write(b"HTTP/1.1 502 No route in the sandbox\r\nContent-Length: 0\r\n\r\n")
                return
            writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
            await asyncio.gather(_copy(reader, far_writer), _copy(far_reader, writer))

    def _local_port(self, host: str, port: str) -> int:
        if host in ("127.0.0.1", "localhost"):
            return int(port)
        for pod in self._kubelet.running.values():
            if pod.ip == host and pod.local_port:
                return int(pod.local_port)
        raise ConnectionRefusedError(host)


async def _copy(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with closing(writer), suppress(OSError):
        while (chunk := await reader.read(1 << 16)) and not writer.is_closing():
            writer.write(chunk)
            await writer.drain()
