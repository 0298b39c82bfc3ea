import asyncio
import json
import sys

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from gateway.children import free_port
from tests.harness.cluster import ClusterError, eventually, secret
from tests.harness.custom import crd
from tests.harness.gateway import gateway_process
from tests.harness.kubeconfigs import kubeconfig, save
from tests.secrets.canaries import GROUP, canary, holders

_WIDGETS = crd(GROUP, columns={"First": ".spec.env[0].value", "All": ".spec"})


def _talkative_admission(action):
    """It quotes a Secret's password, bare, as a careless webhook would. The label `talk` sets it off."""
    named = {"apiVersion": "admissionregistration.k8s.io/v1", "metadata": {"name": f"talk-{action.lower()}"}}
    rule = {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE", "UPDATE"], "resources": ["secrets"]}
    match = {"resourceRules": [rule], "objectSelector": {"matchLabels": {"talk": action}}}
    validation = {"expression": "false", "messageExpression": "'weak: ' + string(object.data.password) + ' is short'"}
    binding = {"policyName": named["metadata"]["name"], "validationActions": [action]}
    return [
        named | {"kind": "ValidatingAdmissionPolicy", "spec": {"matchConstraints": match, "validations": [validation]}},
        named | {"kind": "ValidatingAdmissionPolicyBinding", "spec": binding},
    ]


@pytest.fixture(scope="session")
async def plant(cluster):
    """Fills a namespace with the holders of a value, and returns them."""
    await cluster.apply([_WIDGETS, *_talkative_admission("Warn"), *_talkative_admission("Deny")])

    async def talks():
        probe = secret("probe", "default", password="x", labels={"talk": "Deny"})
        try:
            await cluster.request("POST", "/api/v1/namespaces/default/secrets", probe, params={"dryRun": "All"})
        except ClusterError as error:
            return "weak: " in str(error)
        return False

    async def planted(namespace, value):
        objects = holders(namespace, value)
        await asyncio.gather(*(cluster.apply(obj) for obj in objects.values()))
        return objects

    await eventually(talks)
    return planted


@pytest.fixture
async def planted(plant, namespace):
    return await plant(namespace, canary("planted"))


@pytest.fixture(scope="session")
async def watched(sandbox, tmp_path_factory):
    """`plangate serve`, with canaries in its kubeconfig. `.notifications` is what it has sent."""
    folder, notifications = tmp_path_factory.mktemp("watched"), []

    async def receive(request):
        notifications.append(await request.text())
        return web.Response()

    def plugin(script):
        variables = [{"name": "CLIENT_SECRET", "value": canary("variable")}]
        command = {"command": sys.executable, "args": ["-Sc", script, canary("argument")], "env": variables}
        return {"exec": {"apiVersion": "client.authentication.k8s.io/v1", "interactiveMode": "Never", **command}}

    closed = f"127.0.0.1:{free_port()}"
    config = save(
        folder / "kubeconfig",
        kubeconfig(sandbox, "sandbox"),
        kubeconfig(sandbox, "expired", user={"token": canary("token")}),
        kubeconfig(sandbox, "two-lines", user={"token": f"a\n{canary('token')}"}),
        kubeconfig(sandbox, "basic", user={"username": "a", "password": canary("password")}),
        kubeconfig(sandbox, "bad-key", user={"client-certificate-data": "AAAA", "client-key-data": canary("key")}),
        kubeconfig(sandbox, "proxied", proxy_url=f"http://a:{canary('proxy')}@{closed}"),
        kubeconfig(sandbox, "down", server=f"https://a:{canary('server')}@{closed}"),
        kubeconfig(sandbox, "garbled", user=plugin(f"print({json.dumps({'status': canary('output')})!r})")),
        kubeconfig(sandbox, "failing", user=plugin("raise SystemExit(1)")),
    )
    everywhere = {"clusters": ["*"], "namespaces": ["*"]}
    access = [
        {"groups": ["*"], **everywhere, "allow": ["read", "propose"]},
        {"groups": ["trusted"], **everywhere, "allow": ["reveal_secrets"]},
    ]
    async with RawTestServer(receive) as receiver:
        notify = [f"json://a:{canary('receiver')}@127.0.0.1:{receiver.port}/"]
        async with gateway_process(folder, config, policy={"access": access}, notify=notify) as started:
            started.notifications = notifications
            yield started
