"""The SDK's own client, with an agent key. The demo and the tests call the gateway through it."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import httpx2
import orjson
from mcp import Client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import MCPError

from gateway.model.errors import Code, Failure
from gateway.model.kubernetes.objects import Obj


@asynccontextmanager
async def connect(url: str, key: str, **options: Any) -> AsyncIterator[Client]:
    async with (
        httpx2.AsyncClient(headers={"Authorization": f"Bearer {key}"}, timeout=60, trust_env=False) as http,
        Client(streamable_http_client(url, http_client=http), **options) as client,
    ):
        yield client


async def call_tool(url: str, key: str, tool: str, arguments: Obj) -> Obj:
    """One call that answers in JSON, on a connection of its own."""
    try:
        async with connect(url, key) as client:
            result = await client.call_tool(tool, arguments)
    except* MCPError as group:
        refusal: BaseException = group
        while isinstance(refusal, BaseExceptionGroup):
            refusal = refusal.exceptions[0]
        data = getattr(refusal, "data", None) or {}
        raise Failure(Code(data.get("errorCode", Code.INTERNAL)), str(refusal)) from None
    answer: Obj = orjson.loads("".join(block.text for block in result.content if block.type == "text"))
    if result.is_error:
        raise Failure(Code(answer["errorCode"]), answer["message"])
    return answer
