from typing import Annotated

from pydantic import Field

from gateway.masking.editing import edited
from gateway.model.change import Change
from gateway.model.edits.patches import put
from gateway.model.errors import Code, Failure, invalid
from gateway.model.kubernetes.objects import dig
from gateway.model.kubernetes.resources import CONFIG_MAPS
from gateway.model.text import some
from gateway.operations.patch import setting
from gateway.tools.arguments import Name, Namespace
from gateway.tools.preview import Preview
from gateway.tools.registry import write_tool
from gateway.worker import in_thread_if_large

_LONGEST = 2**20


@write_tool(about=CONFIG_MAPS, name="name")
async def edit_config(
    cluster: Preview,
    namespace: Namespace,
    name: Name,
    key: Name,
    old: Annotated[str, Field(description="Must occur once, and hold no mask", min_length=1, max_length=_LONGEST)],
    new: Annotated[str, Field(max_length=_LONGEST)],
) -> list[Change]:
    """Replace the text `old`, which must occur once, in a ConfigMap's entry. Its masked values stay as they are."""
    target = cluster.target(CONFIG_MAPS, namespace, name)
    config_map = await cluster.get(target)
    if not isinstance(text := dig(config_map, "data", key), str):
        if dig(config_map, "binaryData", key) is not None:
            raise invalid(f"The entry {key!r} of {target} is binary. Set it whole with `patch_k8s`.")
        keys = some(sorted(config_map.get("data") or ()), 20) or "none"
        raise Failure(Code.NOT_FOUND, f"{target} has no entry {key!r}. It has: {keys}.")
    result = await in_thread_if_large(text, edited, cluster.masks, key, text, old, new)
    return [setting(target, put("data", key, value=result)).replace(literal={"key": key, "old": old, "new": new})]
