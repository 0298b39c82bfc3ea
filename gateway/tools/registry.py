"""A tool is one typed function: its signature is the schema, and its docstring the description."""

import importlib
import inspect
import pkgutil
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from functools import cache
from typing import Annotated, Any

from pydantic import Field

from gateway.model.change import Change
from gateway.model.decision import ToolKind
from gateway.model.kubernetes.objects import Obj
from gateway.tools.signature import Signature

Result = str | Obj
"""Text as it is, or JSON."""

_CLUSTER_ID = {"cluster_id": (Annotated[str, Field(max_length=300)], ...)}
_DRY_RUN = {"dry_run": (Annotated[bool, Field(description="Only rehearse")], False)}


@dataclass(frozen=True)
class Tool:
    kind: ToolKind
    function: Callable[..., Awaitable[Any]]
    signature: Signature
    read_only: bool = False
    destructive: bool = False
    repeats: bool = False
    """At execution it is asked again, until it finds no more pods to evict."""

    @property
    def name(self) -> str:
        return self.function.__name__

    @property
    def description(self) -> str:
        return " ".join((inspect.getdoc(self.function) or "").split())


def read_tool(function: Callable[..., Awaitable[Result]]) -> Tool:
    """Its first parameter is `cluster`, a Reader, which adds `clusterId`; or else `scope`, the caller's Scope."""
    on_cluster = next(iter(inspect.signature(function).parameters)) == "cluster"
    return Tool("read", function, Signature(function, _CLUSTER_ID if on_cluster else {}, {}, writes=False), True)


def write_tool(function: Callable[..., Awaitable[list[Change]]]) -> Tool:
    """Its first parameter is a Preview of the cluster. It takes `clusterId` and `dryRun` besides its own."""
    return Tool("write", function, Signature(function, _CLUSTER_ID, _DRY_RUN, writes=True), destructive=True)


def repeating(tool: Tool) -> Tool:
    return replace(tool, repeats=True)


@cache
def cluster_tools() -> dict[str, Tool]:
    """Found by path: the module `read/NAME.py` or `write/NAME.py` holds the tool NAME, so there is no list to edit."""
    tools = {}
    for package in ("gateway.tools.read", "gateway.tools.write"):
        for module in pkgutil.iter_modules(importlib.import_module(package).__path__):
            tools[module.name] = getattr(importlib.import_module(f"{package}.{module.name}"), module.name)
    return tools
