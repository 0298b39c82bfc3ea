"""An Event in one form, whichever generation of the events API wrote it."""

from typing import NamedTuple, Self

from gateway.model.kubernetes.objects import Obj, dig


class Event(NamedTuple):
    key: str
    """Unique, and sorts by time."""
    time: str
    namespace: str
    type: str
    reason: str
    subject: str
    subject_uid: str
    times: int
    message: str
    container: str = ""
    """The pod's container that it is about, if it names one."""

    @classmethod
    def of(cls, obj: Obj) -> Self:
        metadata, subject = obj["metadata"], obj.get("involvedObject") or {}
        seen = (dig(obj, "series", "lastObservedTime"), *map(obj.get, ("lastTimestamp", "eventTime", "firstTimestamp")))
        # Without its Z, a time in whole seconds sorts rightly among those with microseconds.
        time = max((text[:-1] for text in seen if text), default=metadata["creationTimestamp"][:-1])
        return cls(
            # Within a second, the order in which the API server stored them is the best there is.
            f"{time} {metadata.get('resourceVersion', ''):0>12} {metadata['uid'][:8]}",
            f"{time[:19]}Z",
            metadata["namespace"],
            obj.get("type", ""),
            obj.get("reason", ""),
            f"{subject.get('kind', '')}/{subject.get('name', '')}",
            subject.get("uid", ""),
            dig(obj, "series", "count") or obj.get("count") or 1,
            obj.get("message", ""),
            (subject.get("fieldPath") or "").partition("{")[2].removesuffix("}"),
        )
