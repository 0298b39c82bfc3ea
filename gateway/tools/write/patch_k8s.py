from typing import Annotated, Any

from pydantic import AfterValidator, WithJsonSchema

from gateway.model.change import Change
from gateway.model.edits.patches import checked_patch
from gateway.operations.patch import patching
from gateway.tools.arguments import ApiGroup, Name, Namespace, ResourceName
from gateway.tools.preview import Preview
from gateway.tools.registry import ANY_KIND, write_tool

_OPERATION = {"type": "object", "properties": {"op": {"type": "string"}, "path": {"type": "string"}}}
Patches = Annotated[
    Any,
    AfterValidator(checked_patch),
    WithJsonSchema({"type": ["array", "object"], "items": _OPERATION, "properties": {}}),
]


@write_tool(about=ANY_KIND, name="name")
async def patch_k8s(
    cluster: Preview,
    api_group: ApiGroup,
    resource: ResourceName,
    name: Name,
    patches: Patches,
    namespace: Namespace | None = None,
) -> list[Change]:
    """Change some fields of any object. `patches` is a list of RFC 6902 operations, or an object: a merge patch, which
    replaces lists whole. In a Secret's stringData, the value <generate> becomes a random one that nobody sees."""
    target = cluster.target(await cluster.resource(api_group, resource), namespace, name)
    await cluster.get(target)
    return [patching(target, patches)]
