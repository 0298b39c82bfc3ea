"""A real node: a kubelet, and a containerd and pod network of its own."""

import asyncio
import json
import os
import shlex
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from gateway import children
from gateway.programs import program
from gateway.sandbox.api import ApiError
from gateway.sandbox.lifecycle import wait_for
from tests.nodes.rig.images import PAUSE
from tests.nodes.rig.isolation import in_own_processes


class RealNode:
    """`pod_logs` is the folder of its containers' log files."""

    def __init__(self, sandbox, name, taints):
        self.name = name
        self._api, self._layout, self._taints = sandbox.api, sandbox.layout, taints
        self._number, self._folder = _unused_folder()
        self._socket = self._folder / "containerd.sock"
        self._processes = {}
        self.pod_logs = self._folder / "pod-logs"

    @classmethod
    @asynccontextmanager
    async def start(cls, sandbox, name, taints=()):
        """A Ready node for the block. Its containers end with it."""
        node = cls(sandbox, name, list(taints))
        try:
            await node._start_containerd()
            await node.start_kubelet()
            yield node
        finally:
            await asyncio.gather(*(children.stop(process, grace=0) for process in node._processes.values()))
            with suppress(ApiError):
                await sandbox.api.send("DELETE", f"/api/v1/nodes/{name}")

    async def start_kubelet(self):
        await self._spawn(
            "kubelet",
            program("kubelet"),
            f"--config={self._write('kubelet.json', json.dumps(self._kubelet_configuration()))}",
            f"--kubeconfig={self._layout / 'system.kubeconfig'}",
            f"--root-dir={self._folder / 'kubelet'}",
            f"--hostname-override={self.name}",
            f"--node-ip={self._layout.kubelet_address}",
        )
        await wait_for(f"{self.name} to be Ready", self._takes_pods, self._processes, self._layout)

    async def stop_kubelet(self):
        """Its containers run on. In about 20 s the control plane finds the node, and then its pods, not ready."""
        await children.stop(self._processes.pop(f"{self.name}-kubelet"), grace=0)

    async def load_images(self, archive):
        """Takes what `docker save` writes, or an OCI archive."""
        command = program("ctr"), "--address", self._socket, "--namespace=k8s.io", "images", "import", archive
        log = self._layout / f"{self.name}-ctr.log"
        assert await (await children.spawn(*command, log=log)).wait() == 0, log.read_text()

    async def _start_containerd(self):
        # Containers outlive containerd, but not its PID namespace. The kubelet's volumes reach it as a slave's mounts.
        command = program("containerd"), "--config", self._write("containerd.toml", self._containerd_configuration())
        await self._spawn("containerd", *in_own_processes(*command, flags=["--propagation=slave"]))
        await wait_for("containerd", lambda: asyncio.to_thread(self._socket.exists), self._processes, self._layout)
        await self.load_images(self._layout / "images.tar")

    async def _spawn(self, part, *command):
        name = f"{self.name}-{part}"
        env = {"PATH": os.pathsep.join([str(program("containerd").parent), os.defpath])}  # it has the shim
        self._processes[name] = await children.spawn(*command, log=self._layout / f"{name}.log", env=env)

    async def _takes_pods(self):
        node = await self._api.get(f"/api/v1/nodes/{self.name}")
        ready = any(c["type"] == "Ready" and c["status"] == "True" for c in node["status"].get("conditions", []))
        return ready and node["spec"].get("taints", []) == self._taints

    def _write(self, name, text):
        path = self._folder / name
        path.parent.mkdir(exist_ok=True)
        path.write_text(text)
        return path

    def _containerd_configuration(self):
        runtime = self._write(
            "crun", f'#!/bin/sh\nexec {shlex.quote(str(program("crun")))} --cgroup-manager=disabled "$@"\n'
        )
        runtime.chmod(0o755)
        addresses = {"type": "host-local", "subnet": f"198.18.{self._number}.0/24", "routes": [{"dst": "0.0.0.0/0"}]}
        bridge = {"type": "bridge", "bridge": f"pods{self._number}", "isGateway": True, "ipam": addresses}
        network = {"cniVersion": "0.4.0", "name": f"pods{self._number}", "plugins": [bridge]}
        return f"""
            version = 2
            root = "{self._folder}/containerd"
            state = "{self._folder}/containerd-state"
            disabled_plugins = ["io.containerd.internal.v1.opt"]
            grpc.address = "{self._socket}"

            [plugins."io.containerd.grpc.v1.cri"]
            sandbox_image = "{PAUSE}"
            disable_cgroup = true
            disable_apparmor = true
            restrict_oom_score_adj = true
            cni.bin_dir = "{program("bridge").parent}"
            cni.conf_dir = "{self._write("cni/pods.conflist", json.dumps(network)).parent}"

            [plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
            runtime_type = "io.containerd.runc.v2"
            options.BinaryName = "{runtime}"
        """

    def _kubelet_configuration(self):
        layout = self._layout
        return {
            "apiVersion": "kubelet.config.k8s.io/v1beta1",
            "kind": "KubeletConfiguration",
            "containerRuntimeEndpoint": f"unix://{self._socket}",
            "registerWithTaints": self._taints,
            "address": layout.kubelet_address,
            "port": children.free_port(),
            "healthzPort": 0,
            "tlsCertFile": str(layout / "system.crt"),
            "tlsPrivateKeyFile": str(layout / "system.key"),
            "authentication": {"x509": {"clientCAFile": str(layout / "ca.crt")}, "webhook": {"enabled": False}},
            "authorization": {"mode": "AlwaysAllow"},
            "podLogsDir": str(self.pod_logs),
            "containerLogMaxSize": "100Mi",  # so that no test's log is rotated under it
            "volumePluginDir": str(self._folder / "volume-plugins"),
            "maxPods": 250,
            "nodeLeaseDurationSeconds": 8,  # a heartbeat every two seconds
            "nodeStatusUpdateFrequency": "2s",
            "resolvConf": "",
            "clusterDNS": [layout.kubelet_address],  # nothing answers there, but without it every pod gets a warning
            # The rest keeps it from managing the host: its cgroups, firewall, swap, disks and kernel settings.
            "cgroupsPerQOS": False,
            "enforceNodeAllocatable": [],
            "makeIPTablesUtilChains": False,
            "failSwapOn": False,
            "localStorageCapacityIsolation": False,
            "evictionHard": {},
            "imageGCHighThresholdPercent": 100,
            "featureGates": {"KubeletInUserNamespace": True},
        }


def _unused_folder():
    """With a number that no other node of this run has, whichever process started it."""
    for number in range(1, 256):
        with suppress(FileExistsError):
            (folder := Path(f"/run/node{number}")).mkdir()
            return number, folder
    raise RuntimeError("This run has used all 255 pod networks.")
