"""Label selectors, as objects spell them and as requests do."""

from collections.abc import Iterator, Mapping

from gateway.model.kubernetes.objects import Obj

_TEXT = {"In": "{key} in ({values})", "NotIn": "{key} notin ({values})", "Exists": "{key}", "DoesNotExist": "!{key}"}


def selector_text(label_selector: Obj) -> str:
    """A `matchLabels` and `matchExpressions` selector as the `labelSelector` of a request."""
    terms = [f"{key}={value}" for key, value in (label_selector.get("matchLabels") or {}).items()]
    terms += (
        _TEXT[operator].format(key=key, values=",".join(values))
        for key, operator, values in _expressions(label_selector)
    )
    return ",".join(terms)


def selects(label_selector: Obj, labels: Mapping[str, str] | None) -> bool:
    """An empty selector selects everything."""
    labels = labels or {}
    if any(labels.get(key) != value for key, value in (label_selector.get("matchLabels") or {}).items()):
        return False
    for key, operator, values in _expressions(label_selector):
        found = labels.get(key) in values if operator in ("In", "NotIn") else key in labels
        if found != (operator in ("In", "Exists")):
            return False
    return True


def _expressions(label_selector: Obj) -> Iterator[tuple[str, str, list[str]]]:
    for expression in label_selector.get("matchExpressions") or ():
        yield expression["key"], expression["operator"], expression.get("values") or []
