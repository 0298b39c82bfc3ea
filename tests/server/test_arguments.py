"""Arguments as clients really send them."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gateway.flow.plans.tools import PLAN_TOOLS
from gateway.model.errors import Failure
from gateway.tools.registry import cluster_tools
from tests.harness.cluster import configmap, deployment
from tests.harness.steps import apply, scale, step

TOOLS = cluster_tools() | PLAN_TOOLS


def parsed(tool, **given):
    return TOOLS[tool].signature.parse({"clusterId": "c", **given})


def refusal(tool, **given):
    with pytest.raises(Failure) as raised:
        parsed(tool, **given)
    assert raised.value.code == "INVALID_ARGUMENT"
    return raised.value.message


def test_an_unknown_argument_is_refused_with_the_nearest_one():
    message = refusal("delete_k8s_collection", apiGroup="", resource="pods", namespace="a", labelselector="app=a")
    assert "Did you mean `labelSelector`?" in message


def test_what_some_clients_add_is_ignored():
    assert parsed("list_namespaces", confirmToken="x", wait_for_previous=True) == parsed("list_namespaces")


def test_json_text_means_what_it_holds():
    patches = [{"op": "replace", "path": "/spec/replicas", "value": 2}]
    named = {"apiGroup": "apps", "resource": "deploy", "name": "a"}
    assert parsed("patch_k8s", **named, patches=json.dumps(patches), dryRun="false") == parsed(
        "patch_k8s", **named, patches=patches, dryRun=False
    )
    assert parsed("scale_workload", namespace="a", kind="statefulset", name="a", replicas="3")["replicas"] == 3


def test_empty_optional_arguments_are_absent_but_the_core_group_is_not():
    found = parsed("list_k8s", apiGroup="", resource="pods", namespace="", labelSelector="", limit=None)
    assert found == parsed("list_k8s", apiGroup="", resource="pods")
    assert found["api_group"] == ""


def test_an_empty_argument_never_widens_a_write():
    assert "widen" in refusal("delete_k8s_collection", apiGroup="", resource="pods", namespace="a", labelSelector=" ")
    assert "widen" in refusal(
        "update_image_tag", namespace="a", kind="Deployment", name="a", newImageTag="1", containerName=""
    )


def test_a_tag_sent_as_a_fraction_is_refused_and_a_boolean_is_no_count():
    workload = {"namespace": "a", "kind": "Deployment", "name": "a"}
    assert "quotes" in refusal("update_image_tag", **workload, newImageTag=1.10)
    assert parsed("update_image_tag", **workload, newImageTag=7)["new_image_tag"] == "7"
    assert "`replicas`" in refusal("scale_workload", **workload, replicas=True)


@pytest.mark.parametrize("name", ["", " ", ".", "..", "a/b", "a%2Fb", "a?b", "a\nb"])
def test_a_name_that_would_change_the_path_is_refused(name):
    assert "not a valid name" in refusal("delete_k8s", apiGroup="", resource="pods", namespace="a", name=name)


_JSON = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats()
    | st.text()
    | st.sampled_from(["[]", "{}", "[{}]", "add", "/a"]),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(
            st.sampled_from(["op", "path", "value", "from", "tool", "args", "metadata"]), inner, max_size=4
        )
    ),
    max_leaves=8,
)


@settings(max_examples=600)
@given(st.data())
def test_any_arguments_give_a_value_or_a_clear_error(data):
    signature = TOOLS[data.draw(st.sampled_from(sorted(TOOLS)))].signature
    names = st.sampled_from([*signature.schema["properties"], "other"])
    try:
        assert isinstance(signature.parse(data.draw(st.dictionaries(names, _JSON))), dict)
    except Failure as failure:
        assert failure.code == "INVALID_ARGUMENT"


async def test_steps_and_their_arguments_may_come_as_json_text(cluster, namespace, agent):
    await cluster.apply(deployment("web", namespace))
    one = scale(namespace, "web", "2")

    plan = await agent.call(
        "create_plan", description="As text", steps=json.dumps([one | {"args": json.dumps(one["args"])}])
    )

    assert plan["steps"][0]["diff"][0]["edits"] == [{"path": "spec.replicas", "before": 1, "after": 2}]


async def test_what_does_not_exist_is_named_with_what_does(agent, namespace):
    assert "no tool" in (await agent.refused("delete_everything")).message
    assert "sandbox" in (await agent.refused("list_namespaces", clusterId="prod")).message
    assert "clusterId" in (await agent.refused("list_namespaces", clusterId="")).message
    assert "deployments" in (await agent.refused("list_k8s", apiGroup="apps", resource="deploymnets")).message
    assert "scale_workload" in (await agent.refused_steps(step("get_pod", namespace=namespace, name="a"))).message


async def test_broken_yaml_names_its_place(agent):
    error = await agent.refused_steps(step("apply_k8s", yaml="kind: ConfigMap\nmetadata: [a\n"))

    assert error.code == "INVALID_ARGUMENT"
    assert "line" in error.message


async def test_arguments_and_manifest_must_agree(agent, namespace):
    elsewhere = await agent.refused_steps(apply(configmap("a", "kube-system"), namespace=namespace))
    other_kind = await agent.refused_steps(apply(configmap("a", namespace), apiGroup="", resource="secrets"))

    assert elsewhere.code == other_kind.code == "INVALID_ARGUMENT"
