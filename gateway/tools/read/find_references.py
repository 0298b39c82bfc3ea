from typing import Annotated

from pydantic import Field

from gateway.graph.edges import edges_to
from gateway.kube.reader import Reader
from gateway.model.errors import invalid
from gateway.model.kubernetes.image import Image
from gateway.tools import references
from gateway.tools.arguments import ListOption, Name, Namespace, ResourceName
from gateway.tools.paging import page_of
from gateway.tools.registry import AnyKind, Result, read_tool

_COLUMNS = ("Namespace", "Kind", "Name", "Relation", "Detail")


@read_tool(about=AnyKind("kind"), name="name")
async def find_references(
    cluster: Reader,
    namespace: Namespace | None = None,
    kind: ResourceName | None = None,
    name: Name | None = None,
    image: Annotated[str, Field(description="Such as nginx, or nginx:1.27", max_length=1000)] = "",
    continue_: ListOption | None = None,
) -> Result:
    """What uses, selects, routes to, scales, protects, grants or owns `kind` `name`; or what runs `image`."""
    if kind and name and not image:
        resource = await cluster.resource("", kind)
        if resource.namespaced and not namespace:
            raise invalid(f"A {resource.kind} is in a namespace. Pass `namespace` too.")
        answer = await references.to_object(cluster, cluster.target(resource, namespace, name))
        unfollowed = "custom resources" if edges_to(resource.type) else "other kinds"
        note = f"References from most {unfollowed}, and from within a program's own settings, are not followed."
    elif image.strip() and not (kind or name):
        answer, note = await references.to_image(cluster, namespace, Image.parse(image.strip())), ""
    else:
        raise invalid("Pass `kind` and `name`, or else `image`.")
    keyed = ((" ".join(each), each) for each in answer.found)
    result = page_of(_COLUMNS, keyed, list, (cluster.id, namespace, kind, name, image), None, continue_)
    more = {"exists": False} if answer.exists is False else {}
    # Nothing found reads as "safe to delete", so that is where the limit is said.
    said = {"skipped": answer.skipped, "note": "" if answer.found else note}
    return result | more | {key: value for key, value in said.items() if value}
