"""Objects with a secret in each place that masks should cover, and the search for it."""

import json
from base64 import b64encode

from tests.harness.cluster import configmap, daemonset, deployment, job, pod, secret, statefulset

CORE = "k4n4ry7Zq9Xw"
"""Every canary holds it. No way of quoting text changes it."""
LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
GROUP = "canaries.test"


def canary(label):
    return f"{label}-{CORE}"


def encoded(text):
    return b64encode(text.encode()).decode()


# Base64 has a spelling for each of three offsets, and Go prints bytes as numbers.
_SPELLINGS = [CORE, *(encoded(CORE[skip : skip + 9]) for skip in range(3)), " ".join(map(str, CORE.encode()))]


def leaks(haystack):
    text = haystack.decode("latin-1") if isinstance(haystack, bytes) else str(haystack)
    return [text[max(0, at - 200) : at + 60] for spelling in _SPELLINGS if (at := text.find(spelling)) >= 0]


def env(value):
    return [
        {"name": "DB_PASSWORD", "value": value},
        {"name": "DATABASE", "value": f"postgres://app:{value}@db/shop"},
        {"name": "MODE", "value": "plain"},
    ]


def containers(value):
    return [{"name": "app", "image": "registry.example/app:1.0.0", "env": env(value)}]


def custom(name, namespace, **spec):
    metadata = {"name": name, "namespace": namespace}
    return {"apiVersion": f"{GROUP}/v1", "kind": "Widget", "metadata": metadata, "spec": spec}


def holders(namespace, value):
    """By name."""
    copy = {LAST_APPLIED: json.dumps({"data": {"password": value}}), "kapp.k14s.io/original": value}
    template = {"containers": containers(value), "annotations": copy}
    kubeconfig = f"users:\n- name: a\n  user:\n    token: {value}\n    client-key-data: {encoded(value)}\n"
    cron = {"schedule": "0 0 1 1 *", "suspend": True, "jobTemplate": {"spec": job("x", "x", **template)["spec"]}}
    cron["jobTemplate"]["metadata"] = {"annotations": copy}
    paused = job("job", namespace, containers=containers(value))
    paused["spec"]["suspend"] = True
    objects = [
        secret("secret", namespace, password=value, odd=f'"<é\\\n{value}\n'),
        secret("sealed", namespace, password=value) | {"immutable": True},
        configmap("settings", namespace, password=value, url=f"redis://:{value}@cache", config=kubeconfig, mode="a"),
        configmap("fixed", namespace, password=value, mode="a") | {"immutable": True},
        deployment("web", namespace, 0, **template),
        statefulset("db", namespace, 0, **template),
        daemonset("agents", namespace, nodeSelector={"no": "node"}, **template),
        pod("pod", namespace, **template),
        paused,
        {**paused, "kind": "CronJob", "metadata": {"name": "cron", "namespace": namespace}, "spec": cron},
        {
            "apiVersion": "apps/v1",
            "kind": "ControllerRevision",
            "metadata": {"name": "revision", "namespace": namespace},
            "revision": 1,
            "data": {"env": env(value)},
        },
        custom(
            "widget",
            namespace,
            env=env(value),
            values={"extraEnv": {"API_TOKEN": value, "SALT": {"value": value}, "MODE": "plain"}},
            stages=[[{"envVars": [{"name": "patch", "value": {"env": env(value)}}]}]],
            manifest=secret("inner", namespace, word=value),
            template={"metadata": {"annotations": copy}},
        ),
    ]
    return {obj["metadata"]["name"]: obj for obj in objects}


def pointers(value, prefix=""):
    """A JSON pointer to each part of a value."""
    members = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    for key, member in members:
        yield (here := f"{prefix}/{str(key).replace('/', '~1')}")
        yield from pointers(member, here)
