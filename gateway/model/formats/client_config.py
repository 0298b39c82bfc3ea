"""What to give each MCP client so that it reaches the gateway."""

import json
import shlex
from collections.abc import Callable
from typing import NamedTuple

from gateway.model.errors import invalid
from gateway.model.kubernetes.objects import Obj

SERVER = "plangate"
PLACEHOLDER = "YOUR_KEY"


class Client(NamedTuple):
    title: str
    where: str
    """What to do with the snippet. It names the user's own file, since a project's would put the key under git."""
    write: Callable[[str, str], str]


def snippet(client: str, url: str, key: str) -> str:
    """`url` is the gateway's public URL, or its /mcp endpoint."""
    if client not in CLIENTS:
        raise invalid(f"There is no snippet for {client[:80]!r}. Choose from: {', '.join(CLIENTS)}.")
    return CLIENTS[client].write(url.rstrip("/").removesuffix("/mcp") + "/mcp", f"Bearer {key}")


def _claude_code(url: str, bearer: str) -> str:
    command = ["claude", "mcp", "add", "--transport", "http", "--scope", "user"]
    return shlex.join([*command, SERVER, url, "--header", f"Authorization: {bearer}"])


def _cursor(url: str, bearer: str) -> str:
    return _json("mcpServers", {"url": url, "headers": {"Authorization": bearer}})


def _vscode(url: str, bearer: str) -> str:
    return _json("servers", {"type": "http", "url": url, "headers": {"Authorization": bearer}})


def _codex(url: str, bearer: str) -> str:
    # A JSON string is a TOML string too.
    url, bearer = (json.dumps(text, ensure_ascii=False) for text in (url, bearer))
    return f"[mcp_servers.{SERVER}]\nurl = {url}\nhttp_headers = {{ Authorization = {bearer} }}"


def _gemini(url: str, bearer: str) -> str:
    return _json("mcpServers", {"httpUrl": url, "headers": {"Authorization": bearer}})


def _opencode(url: str, bearer: str) -> str:
    # This is version 1's form, which version 2 reads too.
    return _json("mcp", {"type": "remote", "url": url, "oauth": False, "headers": {"Authorization": bearer}})


def _bridge(url: str, bearer: str) -> str:
    # The header comes from a variable: some clients split an argument at its space, and `ps` shows arguments.
    arguments = ["-y", "mcp-remote", url, "--transport", "http-only", "--header", "Authorization:${PLANGATE_BEARER}"]
    if url.startswith("http:"):
        arguments.append("--allow-http")
    return _json("mcpServers", {"command": "npx", "args": arguments, "env": {"PLANGATE_BEARER": bearer}})


def _json(section: str, server: Obj) -> str:
    return json.dumps({section: {SERVER: server}}, indent=2)


CLIENTS = {
    "claude-code": Client("Claude Code", "Run this in a terminal.", _claude_code),
    "cursor": Client("Cursor", "Merge this into ~/.cursor/mcp.json.", _cursor),
    "vscode": Client("VS Code", "Merge this into the file that `MCP: Open User Configuration` opens.", _vscode),
    "codex": Client("Codex", "Add this to ~/.codex/config.toml.", _codex),
    "gemini": Client("Gemini CLI", "Merge this into ~/.gemini/settings.json.", _gemini),
    "opencode": Client("OpenCode", "Merge this into ~/.config/opencode/opencode.json.", _opencode),
    "mcp-remote": Client(
        "Claude Desktop and other stdio-only clients",
        "Merge this into the client's list of servers, such as claude_desktop_config.json. It needs Node.js.",
        _bridge,
    ),
}
