"""Takes notifications on loopback: over HTTP, HTTPS and SMTP."""

import asyncio
import email
import email.policy
import json
from collections import defaultdict
from contextlib import asynccontextmanager, closing

from aiohttp import web

from tests.harness.cluster import eventually
from tests.harness.servers import http_server, server_tls


class Receiver:
    """`got` holds payloads by the first part of their path. /refuse answers 500, and /hang never answers."""

    def __init__(self):
        self.got = defaultdict(list)

    @classmethod
    @asynccontextmanager
    async def start(cls, sandbox):
        receiver = cls()
        async with (
            http_server(receiver._take) as receiver.port,
            http_server(receiver._take, tls=server_tls(sandbox)) as receiver.tls_port,
        ):
            with closing(await asyncio.start_server(receiver._take_mail, "127.0.0.1", 0)) as mail:
                receiver.mail_port = mail.sockets[0].getsockname()[1]
                yield receiver

    def url(self, path="hook"):
        return f"json://127.0.0.1:{self.port}/{path}"

    def about(self, plan):
        return [payload for payload in self.got["hook"] if payload["message"].endswith(plan["planId"])]

    async def titles(self, plan, count):
        await eventually(lambda: len(self.about(plan)) >= count)
        return [payload["title"] for payload in self.about(plan)]

    async def _take(self, request):
        name = request.path.split("/")[1]
        self.got[name].append(json.loads(await request.read()))
        if name == "hang":
            await asyncio.Future()
        return web.Response(status=500 if name == "refuse" else 200, text="ok")

    async def _take_mail(self, reader, writer):
        writer.write(b"220 ready\r\n")
        while (command := (await reader.readline())[:4].upper()) not in (b"QUIT", b""):
            if command == b"DATA":
                writer.write(b"354 go on\r\n")
                mail = email.message_from_bytes(
                    (await reader.readuntil(b"\r\n.\r\n"))[:-3], policy=email.policy.default
                )
                self.got["mail"].append([part.get_content() for part in mail.walk() if not part.is_multipart()])
            writer.write(b"250 ok\r\n")
        writer.write(b"221 bye\r\n")
        writer.close()
