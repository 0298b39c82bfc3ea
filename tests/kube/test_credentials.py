"""Credentials that change: exec plugins, token files and the pod's service account."""

import asyncio
import json
import shutil
from base64 import b64decode
from datetime import UTC, datetime, timedelta

import psutil
import pytest
from yarl import URL

from gateway.kube import credentials, plugin
from gateway.kube.errors import ClusterRefused, ClusterUnanswered
from gateway.model.errors import Code
from tests.harness.cluster import eventually
from tests.harness.kubeconfigs import client_certificate, kubeconfig, kubectl, opened, save, who
from tests.harness.proxy import FaultProxy

V1, V1BETA1 = "client.authentication.k8s.io/v1", "client.authentication.k8s.io/v1beta1"
CANARY = "canary-5d2b9e"


class StandIn:
    """A plugin beside the kubeconfig that notes each run, and prints what it was last told to."""

    def __init__(self, folder):
        self.folder = folder
        self.script('cat "$here/answer"')

    def script(self, lines):
        path = self.folder / "plugin"
        path.write_text(f'#!/bin/sh\nhere="{self.folder}"\necho "$KUBERNETES_EXEC_INFO" >> "$here/runs"\n{lines}\n')
        path.chmod(0o755)

    def issues(self, lifetime=None, version=V1, **status):
        if lifetime is not None:
            status["expirationTimestamp"] = f"{datetime.now(UTC) + timedelta(seconds=lifetime):%Y-%m-%dT%H:%M:%SZ}"
        answer = {"kind": "ExecCredential", "apiVersion": version, "spec": {}, "status": status}
        (self.folder / "answer").write_text(json.dumps(answer))

    def config(self, sandbox, options=None, **server):
        entry = {"command": "./plugin", "apiVersion": V1, "interactiveMode": "IfAvailable", **(options or {})}
        return save(self.folder / "config", kubeconfig(sandbox, user={"exec": entry}, **server))

    @property
    def runs(self):
        return [json.loads(line) for line in (self.folder / "runs").read_text().splitlines() if line]


@pytest.fixture
def stand_in(tmp_path):
    return StandIn(tmp_path)


async def account_token(cluster, namespace):
    path = f"/api/v1/namespaces/{namespace}/serviceaccounts/default/token"
    return (await cluster.request("POST", path, {"spec": {}}))["status"]["token"]


@pytest.mark.parametrize(("version", "cluster_info"), [(V1BETA1, False), (V1BETA1, True), (V1, True)])
async def test_a_plugin_is_told_what_kubectl_tells_it(sandbox, stand_in, monkeypatch, version, cluster_info):
    monkeypatch.setenv("PLANGATE_OPA_TOKEN", CANARY)
    monkeypatch.setenv("REGION", "inherited")
    stand_in.script('echo "$1|$2|$PROFILE|$REGION|$PLANGATE_OPA_TOKEN" > "$here/given"; cat "$here/answer"')
    stand_in.issues(900, version, token=sandbox.token)
    options = {"apiVersion": version, "provideClusterInfo": cluster_info, "args": ["get token", "$(id)"]}
    extension = {"name": "client.authentication.k8s.io/exec", "extension": {"audience": "shop"}}
    options["env"] = [{"name": "PROFILE", "value": "prod"}]
    path = stand_in.config(sandbox, options, tls_server_name="kubernetes", extensions=[extension])

    await kubectl("auth", "whoami", KUBECONFIG=path)
    async with opened(path) as ours:
        assert (await who(ours))["username"] == "admin"

    theirs, mine = stand_in.runs
    assert mine == theirs
    assert (stand_in.folder / "given").read_text() == "get token|$(id)|prod|inherited|\n"
    if cluster_info:
        assert b64decode(mine["spec"]["cluster"]["certificate-authority-data"]) == sandbox.ca_file.read_bytes()


@pytest.mark.parametrize("lifetime", [None, 900])
async def test_one_run_serves_all_callers_while_its_token_lasts(sandbox, stand_in, monkeypatch, lifetime):
    monkeypatch.setattr(credentials, "REREAD_SECONDS", 0)
    stand_in.issues(lifetime, token=sandbox.token)
    async with opened(stand_in.config(sandbox)) as ours:
        users = [*await asyncio.gather(*(who(ours) for _ in range(10))), await who(ours)]
    assert ({user["username"] for user in users}, len(stand_in.runs)) == ({"admin"}, 1)


async def test_an_expired_token_is_renewed(sandbox, cluster, namespace, stand_in):
    async with opened(stand_in.config(sandbox)) as ours:
        stand_in.issues(-1, token=sandbox.token)
        assert (await who(ours))["username"] == "admin"
        stand_in.issues(900, token=await account_token(cluster, namespace))
        assert (await who(ours))["username"] == f"system:serviceaccount:{namespace}:default"


async def test_a_renewed_certificate_is_used_at_once_despite_open_connections(sandbox, stand_in):
    async with opened(stand_in.config(sandbox)) as ours:
        for name in ("first", "second"):
            certificate, key = client_certificate(sandbox, name)
            stand_in.issues(-1, clientCertificateData=certificate, clientKeyData=key)
            assert (await who(ours))["username"] == name


async def test_a_401_renews_the_token_once_for_all_callers_and_even_a_write_goes_again(sandbox, stand_in):
    stand_in.issues(900, token=sandbox.token)
    (stand_in.folder / "answer").rename(stand_in.folder / "next")
    stand_in.issues(900, token="revoked")
    stand_in.script('cat "$here/answer"; cp "$here/next" "$here/answer"')
    async with opened(stand_in.config(sandbox)) as ours:
        users = await asyncio.gather(*(who(ours) for _ in range(5)))
    assert ({user["username"] for user in users}, len(stand_in.runs)) == ({"admin"}, 2)


async def test_credentials_that_stay_refused_are_not_sent_twice(sandbox, stand_in, tmp_path):
    stand_in.issues(900, token=CANARY)
    async with (
        FaultProxy.start(sandbox, tmp_path) as proxy,
        opened(stand_in.config(sandbox, server=proxy.url)) as ours,
    ):
        with pytest.raises(ClusterRefused, match=r"401.*renew") as raised:
            await who(ours)
    assert (raised.value.code, len(proxy.requests)) == (Code.CLUSTER_UNREACHABLE, 1)


@pytest.mark.parametrize(
    ("script", "options", "cause"),
    [
        ("echo 'SSO session has expired' >&2; exit 255", {}, "exit status 255.*SSO session has expired"),
        ('cat "$here/answer"; exit 1', {}, "exit status 1"),
        ('echo "bad $2" >&2; exit 1', {"args": ["--client-secret", CANARY]}, "bad <redacted>"),
        ('echo "bad $1" >&2; exit 1', {"args": [f"--password={CANARY}"]}, "bad --password=<redacted>"),
        ('echo "bad $A_KEY" >&2; exit 1', {"env": [{"name": "A_KEY", "value": CANARY}]}, "bad <redacted>"),
        (f"echo 'got k8s-aws-v1.{CANARY * 9}' >&2; exit 1", {}, "got k8s-aws-v1.<redacted>"),
        (f"echo {CANARY}", {}, "did not print an ExecCredential"),
        (f'echo \'{{"apiVersion": "{V1}", "status": {{}}}}\'', {}, "did not print an ExecCredential"),
        ('cat "$here/answer"', {"apiVersion": V1BETA1}, f"did not print an ExecCredential of {V1BETA1}"),
        ("", {"command": "./absent", "installHint": "Install the cloud's CLI."}, "No such file.*the cloud's CLI"),
        ("", {"interactiveMode": "Always"}, "needs a terminal"),
    ],
)
async def test_a_failing_plugin_is_reported_and_nothing_is_sent(sandbox, stand_in, tmp_path, script, options, cause):
    stand_in.issues(900, token=CANARY)
    stand_in.script(script)
    async with (
        FaultProxy.start(sandbox, tmp_path) as proxy,
        opened(stand_in.config(sandbox, options, server=proxy.url)) as ours,
    ):
        with pytest.raises(ClusterUnanswered, match=cause) as raised:
            await who(ours)
    assert (raised.value.code, raised.value.maybe_sent, proxy.requests) == (Code.CLUSTER_UNREACHABLE, False, [])
    assert CANARY not in raised.value.message


def has_ended(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


async def test_a_plugin_that_hangs_is_ended_with_its_children_and_run_again_later(sandbox, stand_in, monkeypatch):
    stand_in.script('echo "Open the sign-in page" >&2; sleep 600 & echo $! > "$here/pid"; wait')
    async with opened(stand_in.config(sandbox)) as ours:
        with monkeypatch.context() as patched:
            patched.setattr(plugin, "TIMEOUT", 2)
            with pytest.raises(ClusterUnanswered, match="got no credentials") as impatient:
                await ours.connection.request("GET", "/version", identity=None, timeout=0.05)
            with pytest.raises(ClusterUnanswered, match=r"did not finish within 2 s.*Open the sign-in page"):
                await who(ours)
        await eventually(lambda: has_ended(int((stand_in.folder / "pid").read_text())))
        assert (impatient.value.code, impatient.value.maybe_sent, len(stand_in.runs)) == (Code.TIMEOUT, False, 1)

        stand_in.script('cat "$here/answer"')
        stand_in.issues(token=sandbox.token)
        assert (await who(ours))["username"] == "admin"


async def test_in_a_pod_the_service_account_is_used_and_its_token_rotates(
    sandbox, cluster, namespace, tmp_path, monkeypatch
):
    url = URL(sandbox.url)
    monkeypatch.delenv("KUBECONFIG", raising=False)
    variables = {"HOME": tmp_path, "KUBERNETES_SERVICE_HOST": url.host, "KUBERNETES_SERVICE_PORT": url.port}
    for name, value in (variables | {"PLANGATE_SERVICE_ACCOUNT_DIR": tmp_path}).items():
        monkeypatch.setenv(name, str(value))
    shutil.copy(sandbox.ca_file, tmp_path / "ca.crt")
    (tmp_path / "namespace").write_text(namespace)
    (tmp_path / "token").write_text("expired")

    async with opened() as ours:
        assert (ours.id, ours.default_namespace) == ("in-cluster", namespace)
        with pytest.raises(ClusterRefused, match="401"):
            await who(ours)

        monkeypatch.setattr(credentials, "REREAD_SECONDS", 0)
        (tmp_path / "token").write_text(await account_token(cluster, namespace))
        assert (await who(ours))["username"] == f"system:serviceaccount:{namespace}:default"

        (tmp_path / "token").write_text(sandbox.token)
        assert (await who(ours))["username"] == "admin"
