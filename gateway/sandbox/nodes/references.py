"""What a pod needs from ConfigMaps and Secrets, checked against the cluster as a kubelet checks it."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from urllib.parse import quote

from gateway.sandbox.api import Api, Json


@dataclass
class Unmet:
    """A kubelet's messages: for a volume that can't be mounted, and by container for its environment."""

    volume: str = ""
    environments: dict[str, str] = field(default_factory=dict)

    def __bool__(self) -> bool:
        return bool(self.volume or self.environments)


async def unmet_references(api: Api, pod: Json) -> Unmet:
    namespace, spec = pod["metadata"]["namespace"], pod["spec"]

    async def first_problem(references: Iterator[tuple[str, Json]]) -> str:
        for kind, reference in references:
            name = reference.get("name") or reference.get("secretName", "")
            # The root CA is in every pod's token volume, and is published a moment after its namespace is made.
            if reference.get("optional") or name == "kube-root-ca.crt":
                continue
            found = await api.find(f"/api/v1/namespaces/{namespace}/{kind.lower()}s/{quote(name, safe='')}")
            if found is None:
                return f'{kind.lower()} "{name}" not found'
            for entry in (reference, *reference.get("items", [])):
                if "key" in entry and entry["key"] not in found.get("data", {}) | found.get("binaryData", {}):
                    return f"couldn't find key {entry['key']} in {kind} {namespace}/{name}"
        return ""

    containers = (*spec.get("initContainers", []), *spec["containers"])
    mounted = {mount["name"] for container in containers for mount in container.get("volumeMounts", [])}
    for volume in (volume for volume in spec.get("volumes", []) if volume["name"] in mounted):
        if problem := await first_problem(_references([volume, *volume.get("projected", {}).get("sources", [])], "")):
            return Unmet(volume=f'MountVolume.SetUp failed for volume "{volume["name"]}" : {problem}')
    unmet = Unmet()
    for container in containers:
        whole = _references(container.get("envFrom", []), "Ref")
        single = _references([variable.get("valueFrom", {}) for variable in container.get("env", [])], "KeyRef")
        if problem := await first_problem(whole) or await first_problem(single):
            unmet.environments[container["name"]] = problem
    return unmet


def _references(sources: list[Json], suffix: str) -> Iterator[tuple[str, Json]]:
    for source in sources:
        for kind, key in (("ConfigMap", "configMap"), ("Secret", "secret")):
            if key + suffix in source:
                yield kind, source[key + suffix]
