"""A store that a released gateway left behind still opens, and its plans are still approved, run and undone.

Each sample holds that store, a snapshot of its cluster, and what the old gateway said of each plan; `released/make.py`
made it. Nothing here may know the gateway's insides: it uses MCP, the pages and the command line.
"""

import asyncio
import html
import json
import re
import shutil
import subprocess
import sys
from contextlib import aclosing
from datetime import datetime, timedelta
from pathlib import Path

import pytest
import time_machine

from gateway.sandbox import Sandbox
from tests.harness.cluster import Cluster, ClusterError, eventually
from tests.harness.gateway import gateway_here
from tests.harness.users import Person

SAMPLES = Path(__file__).with_name("released")
PLANS_AT_ONCE = 8


@pytest.mark.parametrize("policy", ["shipped", "released"])
@pytest.mark.parametrize("stored_format", ["0001"])
async def test_a_released_store_opens_and_its_plans_are_approved_run_and_undone(stored_format, policy, tmp_path):
    for archive in ("sample.zip", "policies.zip"):
        shutil.unpack_archive(SAMPLES / stored_format / archive, tmp_path)
    sample = json.loads((tmp_path / "sample.json").read_text())
    settings = {"state": tmp_path / "store"} | ({"policies": tmp_path / "policies"} if policy == "released" else {})

    # The sandbox starts on the real clock, by which TLS judges its certificates.
    starting = Sandbox.start(tmp_path, nodes=1, metrics=False, snapshot=tmp_path / "etcd.db")
    async with starting as sandbox, Cluster(sandbox) as cluster:
        with time_machine.travel(datetime.fromisoformat(sample["made"]) + timedelta(seconds=1)):
            async with gateway_here(tmp_path, sandbox.kubeconfig, **settings) as gateway:
                approver = Person(gateway.url, sample["approver"]["name"])
                async with aclosing(approver.http):
                    await approver.sign_in(sample["approver"]["password"])
                    users = Users(await gateway.connect(**sample["agent"]), approver, cluster)

                    await users.find_listed(sample["plans"].values())
                    await for_each(sample["plans"], users.open)
                    await for_each(sample["plans"], users.carry_on)

    state = f"--state={settings['state']}"
    verdict, export = await asyncio.gather(plangate("audit", "verify", state), plangate("audit", "--json", state))
    trail, old_trail = [json.loads(line) for line in export.splitlines()], sample["audit"]
    assert "The chain is intact" in verdict
    assert len(trail) > len(old_trail)
    assert as_far_as(old_trail, trail[: len(old_trail)]) == old_trail


class Users:
    """The old store's agent and approver, and an admin who looks at the cluster."""

    def __init__(self, agent, approver, cluster):
        self.agent, self.approver, self.cluster = agent, approver, cluster

    async def find_listed(self, plans):
        pages = [await self.agent.call("list_plans")]
        while pages[-1].get("continue"):
            pages.append(await self.agent.call("list_plans", **{"continue": pages[-1]["continue"]}))
        listed = [dict(zip(page["columns"], row, strict=True)) for page in pages for row in page["rows"]]
        own = {plan["planId"]: plan["status"] for plan in plans if "answer" in plan}
        assert {plan["planId"]: plan["status"] for plan in listed} == own
        for path in ("/plans", "/audit"):
            assert (await self.approver.http.get(path)).status_code == 200

    async def open(self, plan):
        if "answer" in plan:
            # A new token may differ from the old one, as long as that still works.
            stored = {key: value for key, value in plan["answer"].items() if key != "approvalToken"}
            assert as_far_as(stored, await self.agent.status(plan)) == stored
        page = await self.approver.page(plan)
        text = " ".join(html.unescape(re.sub(r"<[^>]*>", "", page)).split())
        assert f'data-status="{plan["status"]}"' in page
        assert [line for line in plan["shows"] if line not in text] == []
        assert "hidden-" not in text, "A Secret's value is shown"

    async def carry_on(self, plan):
        """Take the plan from where the old gateway left it to its end, and then undo it."""
        status = plan["status"]
        if "checks" not in plan:  # The sample has its undo, as a plan of its own.
            return
        if status not in ("APPLIED", "PARTIAL_APPLIED"):
            await self.expect(plan, "before")
            if status == "REJECTED":
                return
            await self.run(plan)
        await self.expect(plan, "after")

        if plan["undoable"]:
            if "answer" in plan:
                await self.approve_and_apply(await self.agent.call("undo_plan", planId=plan["planId"]))
            else:
                response = await self.approver.post(plan, "undo")
                assert response.status_code == 303, response.text
                await self.approve_own({"planId": response.headers["location"].rpartition("/")[2]})
        else:
            assert (await self.agent.refused("undo_plan", planId=plan["planId"])).code == "PLAN_STATE"
        await self.expect(plan, "undone")

    async def run(self, plan):
        if "answer" not in plan:
            await self.approve_own(plan)
        elif plan["status"] == "APPROVED":
            spending = {"planId": plan["planId"], "approvalToken": plan["answer"]["approvalToken"]}
            await self.agent.call("apply_plan", **spending)
            result = await self.agent.ended(plan)
            assert result["status"] == "APPLIED", result
            assert (await self.agent.refused("apply_plan", **spending)).code in ("PLAN_STATE", "TOKEN_INVALID")
        else:
            if plan["status"] == "CREATED":
                await self.agent.call("finalize_plan", planId=plan["planId"])
            await self.approve_and_apply(plan["answer"])

    async def approve_and_apply(self, answer):
        await self.approver.approve(answer)
        result = await self.agent.apply(answer)
        assert result["status"] == "APPLIED", result

    async def approve_own(self, plan):
        """A person's undo is only on the pages, and runs once it is approved."""
        await self.approver.approve(plan, re.findall(r'name="step"\s+value="(\d+)"', await self.approver.page(plan)))

        async def applied():
            return 'data-status="APPLIED"' in await self.approver.page(plan)

        await eventually(applied)

    async def expect(self, plan, moment):
        async def holds():
            for check in plan["checks"]:
                found, wanted = await self.look(check), check[moment]
                assert (bool(found) if isinstance(wanted, bool) else found) == wanted, f"{moment}: {check}"
            return True

        await eventually(holds)

    async def look(self, check):
        """The value at a check's path, or how many objects its selector matches."""
        if "selector" in check:
            return len(await self.cluster.list(check["kind"], check["namespace"], check["selector"]))
        url = check.get("url") or await self.cluster.path(check["kind"], check["name"], check["namespace"])
        try:
            found = await self.cluster.request("GET", url)
        except ClusterError as error:
            if error.status != 404:
                raise
            return None
        # Emptying a Namespace is the cluster's work, and takes it five seconds or more.
        namespace = await self.cluster.get("Namespace", check["namespace"]) if check["namespace"] else found
        if namespace is None or (namespace["kind"] == "Namespace" and namespace["status"]["phase"] == "Terminating"):
            return None
        for key in check["path"]:
            found = found[key] if isinstance(found, list) else (found or {}).get(key)
        return found


async def for_each(plans, work):
    """The plans share no object, so one's failure does not stop the others, and all are reported."""
    slots, failures = asyncio.Semaphore(PLANS_AT_ONCE), []

    async def attempt(name, plan):
        async with slots:
            try:
                await work(plan)
            except Exception as error:
                error.add_note(f"In the sample's plan {name}")
                failures.append(error)

    await asyncio.gather(*(attempt(name, plan) for name, plan in plans.items()))
    if failures:
        raise ExceptionGroup(f"{len(failures)} of {len(plans)} plans failed", failures)


def as_far_as(old, new):
    """`new`, less the fields that later versions have added."""
    if isinstance(old, dict) and isinstance(new, dict):
        return {key: as_far_as(old[key], new[key]) for key in old if key in new}
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        return list(map(as_far_as, old, new))
    return new


async def plangate(*arguments):
    command = (sys.executable, "-m", "gateway", *arguments)
    done = await asyncio.to_thread(subprocess.run, command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout
