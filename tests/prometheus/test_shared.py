"""One Prometheus that holds several clusters."""

import pytest

from tests.harness.kubeconfigs import all_opened, kubeconfig, save
from tests.harness.prometheus import Prometheus
from tests.prometheus.samples import END

ODD = 'we"st\\'
GRANTS = {"all": (["*"], ["*"]), "east": (["east"], ["*"]), "shop": (["*"], ["shop"])}
ACCESS = [
    {"groups": [group], "clusters": clusters, "namespaces": namespaces, "allow": ["read"]}
    for group, (clusters, namespaces) in GRANTS.items()
]


@pytest.fixture(scope="module")
async def shared(tmp_path_factory):
    places = [{"cluster": cluster, "namespace": name} for cluster in ("east", ODD) for name in ("shop", "bank")]
    async with Prometheus.start(tmp_path_factory.mktemp("shared")) as started:
        await started.backfill([({"__name__": "load", **place}, [(END - 60, 1)]) for place in places])
        yield started


@pytest.fixture
def two_clusters(sandbox, tmp_path):
    return save(tmp_path / "kubeconfig", kubeconfig(sandbox, "east"), kubeconfig(sandbox, "west"))


async def seen(agent, cluster, query="load"):
    answer = await agent.call("prometheus_query", clusterId=cluster, query=query, time=str(END))
    return sorted((series["metric"]["cluster"], series["metric"]["namespace"]) for series in answer["result"])


async def test_without_labels_a_caller_reads_only_what_it_may_read_in_all(start_gateway, shared, two_clusters):
    gateway = await start_gateway(kubeconfig=two_clusters, policy={"access": ACCESS}, prometheus_url=shared.url)

    assert len(await seen(await gateway.agent(groups=["all"]), "east")) == 4
    assert await seen(await gateway.agent(groups=["shop"]), "east") == [("east", "shop"), (ODD, "shop")]
    for groups in (["east"], ["east", "shop"]):
        agent = await gateway.agent(groups=groups)
        for tool, arguments in {
            "prometheus_query": {"query": "load"},
            "prometheus_query_range": {"query": "load", "start": "now-1h", "end": "now", "step": "1m"},
            "prometheus_label_values": {"label": "cluster"},
        }.items():
            refusal = await agent.refused(tool, clusterId="east", **arguments)
            assert (refusal.code, "prometheus.east.labels" in refusal.message) == ("POLICY_DENIED", True)


async def test_labels_narrow_every_caller_to_the_cluster(start_gateway, shared, two_clusters):
    gateway = await start_gateway(
        kubeconfig=two_clusters,
        policy={"access": ACCESS, "prometheus": {"aggregates": "reject"}},
        prometheus_url=shared.url,
        prometheus={"east": {"labels": {"cluster": "east"}}, "west": {"labels": {"cluster": ODD}}},
    )
    east, shop = await gateway.agent(groups=["east"]), await gateway.agent(groups=["shop"])

    for query in ("load", 'load or load{cluster!="east"}', "sum by (cluster, namespace) (load)"):
        assert await seen(east, "east", query) == [("east", "bank"), ("east", "shop")]
    assert (await east.call("prometheus_label_values", clusterId="east", label="cluster"))["values"] == ["east"]
    assert await seen(shop, "west") == [(ODD, "shop")]


@pytest.mark.parametrize(
    ("east", "west", "shared_with"),
    [
        ({"headers": {"X-Scope-OrgID": "east"}}, {"headers": {"X-Scope-OrgID": "west"}}, [[], []]),
        ({"url": "http://127.0.0.1:2"}, {}, [[], []]),
        ({"namespace": "metrics"}, {"namespace": "metrics"}, [[], []]),
        ({"url": "http://127.0.0.1:1/"}, {}, [["west"], ["east"]]),
        ({"labels": {"cluster": "east"}}, {}, [[], ["east"]]),
        ({"labels": {"env": "prod"}}, {"labels": {"env": "prod"}}, [["west"], ["east"]]),
    ],
)
async def test_an_address_a_tenant_or_a_label_keeps_clusters_apart(two_clusters, east, west, shared_with):
    settings = {"prometheus_url": "http://127.0.0.1:1", "prometheus": {"east": east, "west": west}}

    async with all_opened(two_clusters, **settings) as clusters:
        assert [clusters.get(name).prometheus.shared_with for name in ("east", "west")] == shared_with
