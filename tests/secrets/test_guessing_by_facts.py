"""That a change has no effect, or can't be undone, never depends on whether a masked value was guessed."""

from tests.harness.cluster import deployment
from tests.harness.custom import crd, instance
from tests.harness.steps import patch, step

RIGHT, WRONG = "hunter2hunter2", "hunter3hunter3"
VARIABLES = [{"name": "DB_PASSWORD", "value": RIGHT}]


async def test_a_rollback_after_a_guess_has_an_effect_either_way(cluster, namespace, agent):
    web = deployment("web", namespace, 0, containers=[{"name": "app", "image": "app:1", "env": VARIABLES}])
    await cluster.apply(web)
    await cluster.rolled_out("Deployment", "web", namespace)

    async def answer(guess):
        plan_id = (await agent.call("create_plan", description="Guess"))["planId"]
        cause = f"Plangate plan {plan_id}: rollback to revision 1"
        operations = [
            {"op": "replace", "path": "/spec/template/spec/containers/0/env/0/value", "value": guess},
            {"op": "add", "path": "/metadata/annotations/kubernetes.io~1change-cause", "value": cause},
        ]
        await agent.call("append_step_to_plan", planId=plan_id, **patch(web, operations))
        back = step("rollback_workload", namespace=namespace, kind="Deployment", name="web", revisionToRollback=1)
        result = await agent.call("append_step_to_plan", planId=plan_id, **back)
        return result["diff"], result["steps"][1]

    assert await answer(RIGHT) == await answer(WRONG)


async def test_a_definitions_rule_is_named_for_its_own_field_and_never_for_a_masked_one(cluster, namespace, agent):
    text, group = {"type": "string", "maxLength": 99}, f"{namespace}.example"
    env = {"type": "array", "maxItems": 9, "items": {"type": "object", "properties": {"name": text, "value": text}}}
    rules = [{"rule": "self.size >= oldSelf.size"}, {"rule": "size(self.env) >= size(oldSelf.env)"}]
    spec = {"properties": {"size": {"type": "integer"}, "colour": text, "env": env}, "x-kubernetes-validations": rules}
    definition = crd(group, schema={"type": "object", "properties": {"spec": {"type": "object"} | spec}})
    _, widget = await cluster.apply([definition, instance(group, "Widget", "one", namespace, size=1, env=VARIABLES)])

    async def diff(path, value):
        plan = await agent.propose(patch(widget, [{"op": "add", "path": f"/spec/{path}", "value": value}]))
        return plan["steps"][0]["diff"][0]

    assert await diff("env/0/value", RIGHT) == await diff("env/0/value", WRONG)
    assert ("irreversible" in await diff("size", 2), "irreversible" in await diff("colour", "red")) == (True, False)
    await cluster.delete("CustomResourceDefinition", definition["metadata"]["name"])
