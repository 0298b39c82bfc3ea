"""How a manifest tells the simulated nodes what to act out."""

import re
from enum import StrEnum

from gateway.sandbox.api import Json

PREFIX = "sandbox.plangate.dev/"


class Symptom(StrEnum):
    CRASH = "crash"
    EXITED = "exited"
    OOM = "oom"
    MISSING = "missing"
    UNREADY = "unready"


def annotation(item: Json, name: str) -> str:
    return str(item["metadata"].get("annotations", {}).get(PREFIX + name, ""))


def is_ignored(item: Json) -> bool:
    return annotation(item, "ignore") == "true"


def symptom_of(pod: Json, container: Json) -> Symptom | None:
    """A word of the image's tag (`app:2-crash`), or the annotation `symptom`: `crash`, or `crash:TAG` for one tag."""
    tag = container["image"].partition("@")[0].rpartition("/")[2].partition(":")[2]
    words = re.split(r"[-_.]", tag)
    annotated, _, only_tag = annotation(pod, "symptom").partition(":")
    if only_tag in ("", tag) and container in pod["spec"]["containers"]:
        words.append(annotated)
    return next((symptom for symptom in Symptom if symptom in words), None)
