"""One cluster for a whole run, which each of pytest's workers joins."""

import json
import os
from contextlib import asynccontextmanager
from dataclasses import asdict

from gateway.model.errors import SetupError
from gateway.sandbox import Sandbox
from gateway.sandbox.api import Api
from gateway.sandbox.layout import Layout
from tests.nodes.rig.images import write_archive
from tests.nodes.rig.isolation import ADDRESS
from tests.nodes.rig.node import RealNode

NODE = "node-1"
_VARIABLE = "REAL_NODE_CLUSTER"


@asynccontextmanager
async def real_cluster(folder):
    """Yields the environment in which `joined` finds the cluster."""
    async with Sandbox.start(folder, audit_log=True, kubelet_address=ADDRESS) as sandbox:
        write_archive(sandbox.layout / "images.tar")
        async with RealNode.start(sandbox, NODE):
            yield os.environ | {_VARIABLE: json.dumps([asdict(sandbox.layout), sandbox.token])}


@asynccontextmanager
async def joined():
    """The cluster's processes are another's, so this sandbox can't stop its API server."""
    if _VARIABLE not in os.environ:
        raise SetupError("This test needs a real kubelet. As root, run: make test-nodes ARGS='FILE -k NAME'")
    fields, token = json.loads(os.environ[_VARIABLE])
    layout = Layout(**fields)
    async with Api.connect(layout) as api:
        yield Sandbox(layout, token, api, commands={})
