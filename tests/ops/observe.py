"""What an operator sees of a gateway."""

import httpx2
from prometheus_client.parser import text_string_to_metric_families


async def get(url, **options):
    async with httpx2.AsyncClient(trust_env=False, timeout=60) as http:
        return await http.get(url, **options)


async def revision(gateway):
    """The policy's revision, or None while the gateway is not ready."""
    return (await get(f"{gateway.url}/readyz")).json().get("policyRevision")


async def series(gateway, name, *labels):
    """A metric's values, by those of the labels."""
    families = text_string_to_metric_families((await get(f"{gateway.url}/metrics")).text)
    samples = [sample for family in families for sample in family.samples if sample.name == f"plangate_{name}"]
    return {tuple(sample.labels[label] for label in labels): sample.value for sample in samples}


async def counted(gateway, name, *labels):
    return {key: value for key, value in (await series(gateway, name, *labels)).items() if value}


async def key_status(gateway, key, **headers):
    """The HTTP status that /mcp gives this key."""
    headers |= {"Authorization": f"Bearer {key}", "Accept": "application/json, text/event-stream"}
    async with httpx2.AsyncClient(trust_env=False, timeout=60) as http:
        ping = {"jsonrpc": "2.0", "id": 1, "method": "ping"}
        return (await http.post(f"{gateway.url}/mcp", json=ping, headers=headers)).status_code
