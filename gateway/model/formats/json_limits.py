"""Limits on the JSON that callers send."""

from gateway.model.errors import Code, Failure

MAX_VALUES = 200_000


def refuse_crowded(text: bytes) -> None:
    """Count before parsing: 10 MB of `[],` would hold the interpreter for seconds, and take hundreds of megabytes."""
    if len(text) <= MAX_VALUES:
        return
    pieces = text.replace(b"\\\\", b"").replace(b'\\"', b"").split(b'"', 4 * MAX_VALUES)
    outside = b"".join(pieces[::2])
    if len(pieces) > 4 * MAX_VALUES or sum(map(outside.count, (b",", b"[", b"{"))) > MAX_VALUES:
        raise Failure(
            Code.TOO_LARGE, f"A request holds at most {MAX_VALUES:,} JSON values. Send a manifest as text, in `yaml`."
        )
