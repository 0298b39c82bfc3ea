"""An hour of samples, for a caller that may see two namespaces of several."""

import math
import time

END = int(time.time()) // 60 * 60
MINE = ("shop", "blog")
ODD_TEXT = 'a"} or load{note!="\\d\n`#'


def _hour(value, every=60):
    return [(END - 3600 + seconds, value(seconds)) for seconds in range(0, 3601, every)]


def of_namespaces(*namespaces):
    series = []
    for namespace in namespaces:
        scale = 1 + sum(namespace.encode()) % 17
        for index, note in enumerate(("plain", ODD_TEXT)):
            labels = {"pod": f"{namespace}-{index}", "note": note} | ({"namespace": namespace} if namespace else {})
            for offset, name in enumerate(("requests_total", "load", "job:load:sum", "count", "offset")):
                samples = _hour(lambda seconds, slope=scale * 8 + index * 5 + offset: slope * seconds / 64)
                series.append(({"__name__": name, **labels}, samples))
    return series


def everything():
    def latency(seconds):
        return {1234: 900.0, 2345: -5.0, 3000: math.nan}.get(seconds, 10.0)

    others = {"namespace": "bank"}
    return [
        *of_namespaces(*MINE, "bank", "shopping", "my-shop", ""),
        ({"__name__": "latency", **others}, _hour(latency, every=1)),
        *(({"__name__": "wide", "n": f"{n:05}", **others}, [(END - 60, n)]) for n in range(10_001)),
    ]
