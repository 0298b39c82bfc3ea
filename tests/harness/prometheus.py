"""A real Prometheus on loopback.

async with Prometheus.start(tmp_path, targets={"gateway": "127.0.0.1:8765"}, rule_files=[alerts]) as prometheus:
    await prometheus.backfill([({"__name__": "up", "job": "web"}, [(unix_seconds, 1.0)])])
    await prometheus.query("up")
"""

import json
import struct
from contextlib import asynccontextmanager

import aiohttp

from gateway import children
from gateway.programs import program
from tests.harness.cluster import eventually, pod, service


class Prometheus:
    def __init__(self, port, session):
        self.port, self.url = port, f"http://127.0.0.1:{port}"
        self._session = session

    @classmethod
    @asynccontextmanager
    async def start(cls, folder, *, targets=None, rule_files=(), interval="1s", flags=()):
        """`targets` maps a job's name to the `host:port` to scrape. Prometheus takes some seconds to begin scraping."""
        folder = folder / f"prometheus-{(port := children.free_port())}"
        folder.mkdir()
        jobs = [{"job_name": job, "static_configs": [{"targets": [at]}]} for job, at in (targets or {}).items()]
        config = {
            "global": {"scrape_interval": interval, "evaluation_interval": interval},
            "scrape_configs": jobs,
            "rule_files": list(map(str, rule_files)),
        }
        (folder / "config.yaml").write_text(json.dumps(config))
        process = await children.spawn(
            program("prometheus"),
            f"--config.file={folder / 'config.yaml'}",
            f"--storage.tsdb.path={folder / 'data'}",
            f"--web.listen-address=127.0.0.1:{port}",
            "--web.enable-remote-write-receiver",
            *flags,
            log=folder / "log",
        )
        try:
            async with aiohttp.ClientSession() as session:
                prometheus = cls(port, session)
                await eventually(lambda: process.returncode is not None or prometheus._is_ready())
                assert process.returncode is None, (folder / "log").read_text()[-2000:]
                yield prometheus
        finally:
            await children.stop(process, grace=0)

    async def ask(self, endpoint, **params):
        """The whole answer of /api/v1/`endpoint`, an error included."""
        async with self._session.get(f"{self.url}/api/v1/{endpoint}", params=params) as response:
            return await response.json()

    async def query(self, query, **params):
        answer = await self.ask("query", query=query, **params)
        assert answer["status"] == "success", answer
        return answer["data"]["result"]

    async def backfill(self, series):
        """Pairs of labels and [(Unix seconds, value)]. No sample may be an hour older than any that is stored."""
        message = b"".join(_field(1, _series(labels, samples)) for labels, samples in series)
        # Remote write takes Snappy, in which all of the data can be one literal.
        body = _varint(len(message)) + b"\xfc" + struct.pack("<I", len(message) - 1) + message
        async with self._session.post(f"{self.url}/api/v1/write", data=body) as response:
            assert response.ok, await response.text()

    async def serve_in(self, cluster, namespace, name="prometheus-server"):
        """A Service and a pod in the sandbox, which the API server's proxy reaches as this Prometheus."""
        route = {"sandbox.plangate.dev/local-port": str(self.port)}
        await cluster.apply([pod(name, namespace, annotations=route), service(name, namespace, port=9090)])

        async def reached():
            path = f"/api/v1/namespaces/{namespace}/services/{name}:9090/proxy/-/ready"
            return await cluster.request("GET", path)

        await eventually(reached)

    async def _is_ready(self):
        try:
            async with self._session.get(f"{self.url}/-/ready") as response:
                return response.ok
        except aiohttp.ClientError:
            return False


def _series(labels, samples):
    pairs = (_field(1, _field(1, key.encode()) + _field(2, value.encode())) for key, value in sorted(labels.items()))
    points = (_field(2, struct.pack("<BdB", 9, value, 16) + _varint(round(time * 1000))) for time, value in samples)
    return b"".join([*pairs, *points])


def _field(number, content):
    """A protobuf field of the kind that has a length."""
    return bytes([number << 3 | 2]) + _varint(len(content)) + content


def _varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _varint(number >> 7)
