"""Why a workload is unhealthy, from what its caller may read."""
