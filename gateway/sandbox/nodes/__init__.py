"""The simulated nodes: one process that stands in for every kubelet, the pod network and metrics-server."""
