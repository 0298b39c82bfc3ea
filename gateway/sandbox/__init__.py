"""A real control plane with simulated nodes, for the demo, the tests and the benchmarks."""
