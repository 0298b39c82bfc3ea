import json

import psutil
import pytest

from gateway.model.errors import SetupError
from gateway.sandbox import Sandbox, install_shop, lifecycle
from tests.harness.cluster import Cluster, eventually


def processes_in(directory):
    return [one for one in psutil.Process().children() if any(str(directory) in word for word in one.cmdline())]


async def test_the_shop_can_be_mended_after_a_restart_and_no_process_is_left(tmp_path):
    async with Sandbox.start(tmp_path, nodes=1, metrics=False) as sandbox, Cluster(sandbox) as cluster:
        processes = processes_in(tmp_path)
        listening = {c.laddr.ip for one in processes for c in one.net_connections() if c.status == psutil.CONN_LISTEN}
        assert (len(processes), listening) == (5, {"127.0.0.1"})
        assert await cluster.get("APIService", "v1beta1.metrics.k8s.io") is None

        await install_shop(sandbox)
        assert "orders schema 42" in await cluster.kubectl("logs", "-nshop", "deployment/checkout", "--previous")

        await sandbox.restart_api_server()
        await cluster.kubectl("rollout", "undo", "-nshop", "deployment/checkout")
        mended = await cluster.rolled_out("Deployment", "checkout", "shop")
        assert mended["spec"]["template"]["spec"]["containers"][0]["image"].endswith(":2.3.1")

    assert not any(one.is_running() for one in processes)


async def test_a_part_that_fails_to_start_is_quoted_and_the_rest_are_stopped(tmp_path, monkeypatch):
    flags = lifecycle.flags
    monkeypatch.setattr(lifecycle, "flags", lambda layout: flags(layout) | {"kube-apiserver": ["--no-such-flag"]})

    with pytest.raises(SetupError, match=r"(?s)kube-apiserver ended.*no-such-flag"):
        await Sandbox.start(tmp_path).__aenter__()

    assert processes_in(tmp_path) == []


async def test_the_audit_log_shows_impersonation_and_not_the_sandbox_itself(sandbox, cluster, namespace):
    await cluster.kubectl("get", "pods", "-n", namespace, "--as=sre", "--as-group=system:masters")

    def impersonated():
        entries = sandbox.audit_entries(containing=namespace)
        assert {entry["user"]["username"] for entry in entries} == {"admin"}
        return [entry["impersonatedUser"]["username"] for entry in entries if "impersonatedUser" in entry]

    assert await eventually(impersonated) == ["sre"]


async def test_a_client_certificate_signs_in(sandbox):
    review = {"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview"}

    answer = await sandbox.api.send("POST", "/apis/authentication.k8s.io/v1/selfsubjectreviews", review)

    assert json.loads(answer)["status"]["userInfo"]["username"] == "system:sandbox"
