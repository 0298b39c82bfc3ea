"""Does a kubelet's work for one pod, from what the API server holds, with plain processes as its containers."""

import secrets
from base64 import b64decode
from urllib.parse import urlsplit


class Pod:
    def __init__(self, machine, cluster, pod):
        self._machine, self._cluster, self._spec = machine, cluster, pod["spec"]
        self._namespace = pod["metadata"]["namespace"]
        self.containers = {}

    async def start(self):
        await self.sync_volumes()
        for spec in (*self._spec["initContainers"], *self._spec["containers"]):
            mounts = {mount["mountPath"]: self._folder(mount["name"]) for mount in spec["volumeMounts"]}
            container = await self._machine.container(spec["name"], await self._environment(spec), mounts)
            self.containers[spec["name"]] = container
            await container.start(spec.get("command"), spec["args"])
            ports = {port["name"]: port["containerPort"] for port in spec.get("ports", ())}
            for probe in filter(None, map(spec.get, ("startupProbe", "livenessProbe", "readinessProbe"))):
                if http := probe.get("httpGet"):
                    await container.until_it_passes(port=ports.get(http["port"], http["port"]), path=http["path"])
                else:
                    await container.until_it_passes(command=probe["exec"]["command"])

    async def sync_volumes(self):
        for volume in self._spec["volumes"]:
            folder = self._folder(volume["name"])
            folder.mkdir(parents=True, exist_ok=True)
            if "emptyDir" not in volume:
                _project(folder, await self._files(volume))

    def _folder(self, volume):
        return self._machine.folder / "volumes" / volume

    async def _files(self, source):
        if "projected" in source:
            parts = [await self._files(part) for part in source["projected"]["sources"]]
            return {name: text for part in parts for name, text in part.items()}
        if "serviceAccountToken" in source:
            account = self._spec["serviceAccountName"]
            token = await self._cluster.kubectl("create", "token", account, "-n", self._namespace)
            return {source["serviceAccountToken"]["path"]: token}
        if "downwardAPI" in source:
            fields = {"metadata.namespace": self._namespace}
            return {item["path"]: fields[item["fieldRef"]["fieldPath"]] for item in source["downwardAPI"]["items"]}
        if chosen := source.get("secret"):
            data = await self._secret(chosen["secretName"])
        else:
            chosen = source["configMap"]
            data = (await self._cluster.get("ConfigMap", chosen["name"], self._namespace)).get("data", {})
        return {item["path"]: data[item["key"]] for item in chosen["items"]} if "items" in chosen else data

    async def _secret(self, name):
        data = (await self._cluster.get("Secret", name, self._namespace))["data"]
        return {key: b64decode(value).decode() for key, value in data.items()}

    async def _environment(self, spec):
        server = urlsplit(self._cluster.sandbox.url)
        variables = {"KUBERNETES_SERVICE_HOST": server.hostname, "KUBERNETES_SERVICE_PORT": str(server.port)}
        for variable in spec.get("env", ()):
            if reference := variable.get("valueFrom", {}).get("secretKeyRef"):
                data = await self._secret(reference["name"])
                if reference["key"] in data or not reference.get("optional"):
                    variables[variable["name"]] = data[reference["key"]]
            else:
                variables[variable["name"]] = variable["value"]
        return variables


def _project(folder, files):
    """Each file is a link into `..data`, itself a link that is swapped."""
    version = folder / f"..{secrets.token_hex(4)}"
    version.mkdir()
    for name, text in files.items():
        (version / name).write_text(text)
    (folder / "..next").symlink_to(version.name)
    (folder / "..next").replace(folder / "..data")
    for name in files:
        if not (folder / name).is_symlink():
            (folder / name).symlink_to(f"..data/{name}")
