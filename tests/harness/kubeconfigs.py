"""Kubeconfigs for the sandbox, and the gateway's view of them."""

import json
from contextlib import asynccontextmanager

import yaml

from gateway.kube.clusters import Clusters
from gateway.settings import Settings

REVIEW = "/apis/authentication.k8s.io/v1/selfsubjectreviews"


def kubeconfig(sandbox, name="main", *, user=None, namespace=None, **server):
    """One context. `server` adds to the cluster's entry, with `_` for `-`; None removes a key."""
    entry = {"server": sandbox.url, "certificate_authority": str(sandbox.ca_file), **server}
    entry = {key.replace("_", "-"): value for key, value in entry.items() if value is not None}
    return {
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": name,
        "clusters": [{"name": f"{name}-cluster", "cluster": entry}],
        "users": [{"name": name, "user": {"token": sandbox.token} if user is None else user}],
        "contexts": [{"name": name, "context": {"cluster": f"{name}-cluster", "user": name, "namespace": namespace}}],
    }


def save(path, *configs):
    """Write several kubeconfigs as one file."""
    lists = {key: [item for config in configs for item in config[key]] for key in ("clusters", "users", "contexts")}
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(yaml.safe_dump(configs[0] | lists))
    return path


@asynccontextmanager
async def all_opened(path=None, **settings):
    clusters = Clusters.load(Settings(kubeconfig=path and str(path), **settings))
    try:
        yield clusters
    finally:
        await clusters.close()


@asynccontextmanager
async def opened(path=None, **settings):
    """The current context's cluster."""
    async with all_opened(path, **settings) as clusters:
        yield clusters.get(clusters.ids[0])


async def who(ours, identity=None):
    """Whom the API server takes the gateway for."""
    body = json.dumps({"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview"}).encode()
    return (await ours.connection.request("POST", REVIEW, identity=identity, body=body)).json()["status"]["userInfo"]
