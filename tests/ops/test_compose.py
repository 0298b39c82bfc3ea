import json
import os
import re
import secrets
import shutil
import tomllib

import pytest
import yaml

from gateway.policy.child import FLAGS
from gateway.programs import PACKAGES, program
from tests.harness.cluster import deployment
from tests.harness.steps import scale
from tests.ops.containers import ROOT, instructions, run

SECRETS = {"POSTGRES_PASSWORD": "a-password", "PLANGATE_OPA_TOKEN": "a-token"}


async def compose_config(folder, variables, **options):
    shutil.copy(ROOT / "docker-compose.yml", folder)
    (folder / ".env").write_text("".join(f"{name}={value}\n" for name, value in variables.items()))
    command = program("docker-compose"), "--project-directory", folder, "config", "--format=json"
    return await run(*command, env={"PATH": os.defpath, "HOME": str(folder)}, **options)


@pytest.mark.parametrize("missing", SECRETS)
async def test_there_is_no_default_password(missing, tmp_path):
    assert missing in await compose_config(tmp_path, SECRETS | {missing: ""}, check=False)


async def test_only_the_gateway_is_published_and_only_on_loopback(tmp_path):
    config = json.loads(await compose_config(tmp_path, SECRETS))
    services = config["services"]

    published = [(name, port["host_ip"]) for name, service in services.items() for port in service.get("ports", ())]
    assert published == [("gateway", "127.0.0.1")]
    assert [list(services[name]["networks"]) for name in ("opa", "postgres")] == [["backend"], ["backend"]]
    assert config["networks"]["backend"]["internal"]


async def test_the_proxy_to_trust_can_be_named(tmp_path):
    config = json.loads(await compose_config(tmp_path, SECRETS | {"FORWARDED_ALLOW_IPS": "192.0.2.1"}))
    assert config["services"]["gateway"]["environment"]["FORWARDED_ALLOW_IPS"] == "192.0.2.1"


async def test_the_services_commands_carry_a_plan_through(machine, postgres, sandbox, cluster, namespace, tmp_path):
    await cluster.apply(deployment("web", namespace))
    (tmp_path / "secrets").mkdir()
    (tmp_path / "secrets" / "secret-key").write_text(secrets.token_urlsafe(32))
    (tmp_path / "secrets" / "kubeconfig").write_text(await cluster.kubectl("config", "view", "--minify", "--flatten"))
    (tmp_path / "policies").symlink_to(ROOT / "policies")
    config = json.loads(await compose_config(tmp_path, SECRETS | {"POSTGRES_PASSWORD": postgres.password}))
    services = config["services"]

    # The image's own start-up is all that is stood in for.
    database = services.pop("postgres")
    assert database["environment"]["POSTGRES_PASSWORD"] == postgres.password
    await postgres.execute("CREATE DATABASE {POSTGRES_DB} OWNER {POSTGRES_USER}".format(**database["environment"]))
    await (await machine.container("postgres")).run(*database["healthcheck"]["test"][1:])
    healthy = {"postgres"}
    for name in ("policy", "opa", "gateway"):
        service = services.pop(name)
        assert healthy >= set(service.get("depends_on", ()))
        mounts = {each["target"]: tmp_path / each["source"] for each in service["volumes"]}
        for folder in mounts.values():
            folder.mkdir(exist_ok=True)
        mounts |= {each["target"]: config["secrets"][each["source"]]["file"] for each in service.get("secrets", ())}
        container = await machine.container(name, service.get("environment"), mounts)
        await container.start(service["entrypoint"], service["command"])
        await container.until_it_passes(command=service["healthcheck"]["test"][1:])
        healthy.add(name)
    approver, agent = await container.approver(), await container.agent("laptop")

    await agent.carry_out(approver, scale(namespace, "web", 3))

    assert (await cluster.get("Deployment", "web", namespace))["spec"]["replicas"] == 3
    assert await machine.opa_is_closed(SECRETS["PLANGATE_OPA_TOKEN"])
    assert not services


def test_the_image_is_given_all_that_the_package_needs_and_nothing_else():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    wheel = project["tool"]["hatch"]["build"]["targets"]["wheel"]
    needed = {
        "pyproject.toml",
        "constraints.txt",
        project["project"]["readme"],
        *wheel["packages"],
        *wheel["force-include"],
    }
    copies = [line.split()[:-1] for line in instructions("COPY", last_stage=False) if not line.startswith("--from")]

    assert {source.partition("/")[0] for sources in copies for source in sources} == needed
    assert set(re.findall("^!(.*)", (ROOT / ".dockerignore").read_text(), re.MULTILINE)) == needed
    assert [name for name in needed if not (ROOT / name).exists()] == []


def test_the_deployments_run_the_versions_and_opa_flags_that_the_tests_do():
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    pinned = {package.name: package.version for package in PACKAGES}
    services = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"]
    chart = ROOT / "deploy" / "helm" / "plangate"

    assert f"opa:{pinned['opa']}-static" in instructions("FROM", last_stage=False)[0]
    assert services["postgres"]["image"] == f"postgres:{pinned['postgresql'].partition('.')[0]}"
    assert services["gateway"]["image"] == f"plangate:{version}"
    assert yaml.safe_load((chart / "Chart.yaml").read_text())["appVersion"] == version
    assert set(FLAGS) <= set(services["opa"]["command"])
    assert set(FLAGS) <= set((chart / "templates" / "deployment.yaml").read_text().split())
