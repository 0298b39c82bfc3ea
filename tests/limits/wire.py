"""Calls as bytes, for what the SDK's client would not send."""

import json

import httpx2


def call(tool, **arguments):
    message = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": tool, "arguments": arguments}}
    return json.dumps(message).encode()


async def post(gateway, key, body):
    headers = {"Authorization": f"Bearer {key}", "Accept": "application/json, text/event-stream"}
    async with httpx2.AsyncClient(trust_env=False, timeout=60, verify=False, headers=headers) as http:
        return await http.post(f"{gateway.url}/mcp", content=body, headers={"Content-Type": "application/json"})
