import resource

import httpx2
import pytest

from tests.harness.users import ToolError


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="Only Linux can limit a process that is running")
async def test_a_gateway_whose_files_can_t_grow_is_not_ready_until_they_can(start_gateway):
    gateway = await start_gateway(process=True)
    agent, unlimited = await gateway.agent(), resource.RLIM_INFINITY

    async with httpx2.AsyncClient(base_url=gateway.url, trust_env=False) as http:
        resource.prlimit(gateway.process.pid, resource.RLIMIT_FSIZE, (200_000, unlimited))
        with pytest.raises(ToolError, match="STORE_UNAVAILABLE"):
            for _ in range(100):
                await agent.call("list_clusters")
        assert [(await http.get(path)).status_code for path in ("/readyz", "/readyz", "/healthz")] == [503, 503, 200]
        assert 'plangate_dependency_up{dependency="database"} 0' in (await http.get("/metrics")).text

        resource.prlimit(gateway.process.pid, resource.RLIMIT_FSIZE, (unlimited, unlimited))
        assert (await http.get("/readyz")).status_code == 200
        await agent.call("list_clusters")
