"""Where one sandbox keeps its files and listens. The nodes' process gets this as its only argument."""

from dataclasses import dataclass, field
from pathlib import Path

from gateway.children import free_port


@dataclass(frozen=True)
class Layout:
    folder: str
    nodes: int
    metrics: bool
    audit_log: bool
    kubelet_address: str | None = None  # where real kubelets listen; without it, the nodes are simulated
    api_port: int = field(default_factory=free_port)
    etcd_port: int = field(default_factory=free_port)
    etcd_peer_port: int = field(default_factory=free_port)
    kubelet_port: int = field(default_factory=free_port)
    network_port: int = field(default_factory=free_port)

    def __truediv__(self, name: str) -> Path:
        return Path(self.folder, name)

    @property
    def url(self) -> str:
        return f"https://127.0.0.1:{self.api_port}"

    def pod_log(self, namespace: str, pod: str, container: str | None, previous: bool) -> Path:
        return self / "pod-logs" / namespace / pod / f"{container or '_all'}.{'previous' if previous else 'current'}"
