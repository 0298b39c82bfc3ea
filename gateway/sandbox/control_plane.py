"""The configuration files and flags of etcd and the Kubernetes control plane."""

from base64 import b64encode

import orjson

from gateway.sandbox.api import Json
from gateway.sandbox.certificates import SYSTEM_USER, write_private
from gateway.sandbox.layout import Layout


def write_configuration(layout: Layout, token: str) -> None:
    certificate, key = str(layout / "system.crt"), str(layout / "system.key")
    tunnel = {
        "url": f"https://127.0.0.1:{layout.network_port}",
        "tlsConfig": {"caBundle": str(layout / "ca.crt"), "clientCert": certificate, "clientKey": key},
    }
    files = {
        "kubeconfig": _kubeconfig(layout, {"token": token}),
        "system.kubeconfig": _kubeconfig(layout, {"client-certificate": certificate, "client-key": key}),
        # Whatever the API server dials, but for etcd, goes through nodes/network.py, which keeps it on loopback.
        "egress.json": {
            "apiVersion": "apiserver.k8s.io/v1beta1",
            "kind": "EgressSelectorConfiguration",
            "egressSelections": [
                {"name": name, "connection": {"proxyProtocol": "HTTPConnect", "transport": {"tcp": tunnel}}}
                for name in ("cluster", "controlplane")
            ],
        },
        "audit-policy.json": {
            "apiVersion": "audit.k8s.io/v1",
            "kind": "Policy",
            "omitStages": ["RequestReceived"],
            "rules": [{"level": "None", "users": [SYSTEM_USER, "system:apiserver"]}, {"level": "Metadata"}],
        },
    }
    for name, content in files.items():
        write_private(layout / name, orjson.dumps(content, option=orjson.OPT_INDENT_2))
    write_private(layout / "tokens.csv", f"{token},admin,admin,system:masters\n".encode())


def _kubeconfig(layout: Layout, user: Json) -> Json:
    authority = b64encode((layout / "ca.crt").read_bytes()).decode()
    return {
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": "sandbox",
        "contexts": [{"name": "sandbox", "context": {"cluster": "sandbox", "user": "sandbox"}}],
        "clusters": [{"name": "sandbox", "cluster": {"server": layout.url, "certificate-authority-data": authority}}],
        "users": [{"name": "sandbox", "user": user}],
    }


def etcd_member_flags(layout: Layout) -> list[str]:
    """What etcd and a restore of its data must agree on."""
    peer = f"https://127.0.0.1:{layout.etcd_peer_port}"
    return [
        f"--data-dir={layout / 'etcd'}",
        f"--initial-advertise-peer-urls={peer}",
        f"--initial-cluster=default={peer}",
    ]


def flags(layout: Layout) -> dict[str, list[str]]:
    """Each program's flags, by its name."""
    ca, certificate, key = layout / "ca.crt", layout / "system.crt", layout / "system.key"
    etcd, peer = f"https://127.0.0.1:{layout.etcd_port}", f"https://127.0.0.1:{layout.etcd_peer_port}"
    audit = [
        f"--audit-policy-file={layout / 'audit-policy.json'}",
        f"--audit-log-path={layout / 'audit.log'}",
        "--audit-log-maxsize=10000",
    ]
    simulation = [
        "--disable-admission-plugins=TaintNodesByCondition",
        f"--egress-selector-config-file={layout / 'egress.json'}",
    ]
    # Simulated nodes send no heartbeats, and stay Ready all the same.
    silence = "20s" if layout.kubelet_address else "8760h"
    controller = [
        f"--kubeconfig={layout / 'system.kubeconfig'}",
        "--leader-elect=false",
        "--secure-port=0",
        "--kube-api-qps=1000",
        "--kube-api-burst=2000",
    ]
    return {
        "etcd": [
            *etcd_member_flags(layout),
            f"--listen-client-urls={etcd}",
            f"--advertise-client-urls={etcd}",
            f"--listen-peer-urls={peer}",
            *(
                flag
                for side in ("", "peer-")
                for flag in (
                    f"--{side}cert-file={certificate}",
                    f"--{side}key-file={key}",
                    f"--{side}trusted-ca-file={ca}",
                    f"--{side}client-cert-auth",
                )
            ),
            "--unsafe-no-fsync",
            "--heartbeat-interval=50",
            "--election-timeout=250",
            "--logger=zap",
        ],
        "kube-apiserver": [
            f"--etcd-servers={etcd}",
            f"--etcd-cafile={ca}",
            f"--etcd-certfile={certificate}",
            f"--etcd-keyfile={key}",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            f"--secure-port={layout.api_port}",
            "--permit-address-sharing",
            f"--tls-cert-file={certificate}",
            f"--tls-private-key-file={key}",
            f"--client-ca-file={ca}",
            f"--token-auth-file={layout / 'tokens.csv'}",
            "--authorization-mode=RBAC",
            f"--service-account-key-file={layout / 'service-accounts.key'}",
            f"--service-account-signing-key-file={layout / 'service-accounts.key'}",
            "--service-account-issuer=https://kubernetes.default.svc",
            "--service-cluster-ip-range=10.96.0.0/16",
            "--endpoint-reconciler-type=none",
            "--allow-privileged",
            *([] if layout.kubelet_address else simulation),
            "--kubelet-preferred-address-types=InternalIP",
            f"--kubelet-certificate-authority={ca}",
            f"--kubelet-client-certificate={certificate}",
            f"--kubelet-client-key={key}",
            f"--proxy-client-cert-file={certificate}",
            f"--proxy-client-key-file={key}",
            *(audit if layout.audit_log else []),
        ],
        "kube-controller-manager": [
            *controller,
            f"--root-ca-file={ca}",
            f"--service-account-private-key-file={layout / 'service-accounts.key'}",
            f"--flex-volume-plugin-dir={layout / 'volume-plugins'}",
            f"--node-monitor-grace-period={silence}",
            "--node-startup-grace-period=8760h",
        ],
        "kube-scheduler": controller,
    }
