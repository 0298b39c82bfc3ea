from typing import Annotated, Literal

from gateway.kube.lists import Row, Selectors
from gateway.kube.reader import Reader
from gateway.model.kubernetes.events import Event
from gateway.model.kubernetes.resources import EVENTS
from gateway.tools.arguments import Limit, ListOption, Name, Namespace, any_case
from gateway.tools.listing import gather
from gateway.tools.paging import page_of
from gateway.tools.registry import Result, read_tool

_DEFAULT_ROWS = 50
_COLUMNS = ("Namespace", "Last Seen", "Type", "Reason", "Object", "Count", "Message")


@read_tool(about=EVENTS, name=None)
async def list_events(
    cluster: Reader,
    namespace: Namespace | None = None,
    name: Name | None = None,
    type_: Annotated[Literal["Normal", "Warning"], any_case("Normal", "Warning")] | None = None,
    label_selector: ListOption | None = None,
    field_selector: ListOption | None = None,
    limit: Limit | None = None,
    continue_: ListOption | None = None,
) -> Result:
    """Events, newest first; 50 by default. `name`: only those about that object."""
    selectors = Selectors(label_selector, field_selector).with_fields({"involvedObject.name": name, "type": type_})
    events, refusals = await gather(cluster, EVENTS, namespace, selectors, Event.of)
    first = 1 if namespace else 0

    def row(event: Event) -> Row:
        return [event.namespace, event.time, event.type, event.reason, event.subject, event.times, event.message][
            first:
        ]

    keyed, query = ((event.key, event) for event in events), (cluster.id, namespace, selectors)
    return page_of(
        _COLUMNS[first:], keyed, row, query, limit or _DEFAULT_ROWS, continue_, descending=True, refusals=refusals
    )
