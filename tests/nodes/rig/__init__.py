"""A cluster with real kubelets, in namespaces of its own. `python -m tests.nodes.rig ARGS` runs pytest beside it."""
