"""A real Kubernetes control plane with simulated nodes, for the demo, tests and benchmarks."""

from gateway.sandbox.lifecycle import Sandbox
from gateway.sandbox.population import add_pods, install_shop

__all__ = ["Sandbox", "add_pods", "install_shop"]
