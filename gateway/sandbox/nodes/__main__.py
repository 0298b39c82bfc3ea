"""The nodes' process."""

import asyncio
import ssl
import sys

import orjson
import uvloop
from aiohttp import web

from gateway.sandbox.api import Api, until
from gateway.sandbox.certificates import tls_context
from gateway.sandbox.layout import Layout
from gateway.sandbox.nodes.kubelet import Kubelet
from gateway.sandbox.nodes.logs import Logs
from gateway.sandbox.nodes.machines import Machines
from gateway.sandbox.nodes.metrics import Metrics
from gateway.sandbox.nodes.network import Network


async def main(layout: Layout) -> None:
    async with Api.connect(layout) as api:
        machines, kubelet = Machines(api, layout), Kubelet(api)
        metrics = Metrics(machines, kubelet)
        app = web.Application()
        app.add_routes([*Logs(api, layout).routes(), *metrics.routes()])
        runner = web.AppRunner(app, access_log=None)
        await runner.setup()
        tls = tls_context(layout, ssl.Purpose.CLIENT_AUTH)
        await web.TCPSite(runner, "127.0.0.1", layout.kubelet_port, ssl_context=tls).start()
        network = await asyncio.start_server(Network(kubelet).tunnel, "127.0.0.1", layout.network_port, ssl=tls)

        await until(lambda: api.send("GET", "/readyz"))
        await machines.register()
        if layout.metrics:
            await metrics.register(api, layout.kubelet_port)
        await asyncio.gather(machines.run(), kubelet.run(), network.serve_forever())


if __name__ == "__main__":
    uvloop.run(main(Layout(**orjson.loads(sys.argv[1]))))
