import json
from datetime import UTC, datetime

import pytest

from gateway.model.errors import Code
from gateway.tools.registry import cluster_tools
from tests.prometheus.samples import END

HOUR = {"start": END - 3600, "end": END}


@pytest.mark.parametrize("query", ["load", "sort_desc(load)", "load[3m]", "1 / 0", '"text"', "nothing"])
async def test_a_short_answer_is_prometheuss_own(sre, prometheus, query):
    assert (await sre.query(query))["result"] == await prometheus.query(query, time=END)


async def test_a_short_range_is_prometheuss_own(sre, prometheus):
    result = await sre.call("query_range", query="load", step="10m", **HOUR)

    assert result == {"series": 12} | (await prometheus.ask("query_range", query="load", step=600, **HOUR))["data"]


async def test_each_form_of_time_reaches_prometheus(sre):
    async def at(time):
        return float((await sre.query("time()", time=time))["result"][1])

    assert await at(datetime.fromtimestamp(END, UTC).isoformat()) == await at(END) == END
    before, hour_ago, after = await at(None), await at("now-1h"), await at("now")
    assert before - 0.002 <= hour_ago + 3600 <= after + 0.002


async def test_a_long_series_is_thinned_and_its_summary_keeps_the_spike(sre):
    result = await sre.call("query_range", query="latency", step=1, **HOUR)

    (series,) = result["result"]
    assert series["summary"] == {
        "points": 3601,
        "min": "-5",
        "minAt": END - 3600 + 2345,
        "max": "900",
        "maxAt": END - 3600 + 1234,
        "mean": f"{(3598 * 10 + 895) / 3600:.10g}",
        "last": "10",
    }
    assert (len(series["values"]), series["values"][0][0], series["values"][-1][0]) == (120, END - 3600, END)
    assert "thinned to 120" in result["note"]


@pytest.mark.parametrize(("value", "mean"), [("NaN", None), ("-Inf", "-Inf"), ("1e308", "1e+308")])
async def test_extreme_values_are_summarised(sre, value, mean):
    result = await sre.call("query_range", query=f"vector({value})", step=10, **HOUR)

    assert result["result"][0]["summary"].get("mean") == mean


async def test_ten_thousand_series_are_cut_and_one_more_is_refused(sre):
    result = await sre.query("wide > 0")
    failure = await sre.refusal("query", query="wide", time=END)

    assert f"first {len(result['result'])} of 10000 series" in result["note"]
    assert (failure.code, "10,000 series" in failure.message) == (Code.PROM_TOO_LARGE, True)


async def test_a_hundred_thousand_points_are_cut_and_more_are_refused(sre):
    span = {"query": "wide < 1000", "end": END + 99, "step": 1}

    result = await sre.call("query_range", start=END, **span)
    failure = await sre.refusal("query_range", start=END - 1, **span)

    assert (result["series"], result["result"][0]["summary"]["points"]) == (1000, 100)
    assert "thinned" in result["note"] and "Cut" in result["note"]
    assert (failure.code, "100,000 points" in failure.message) == (Code.PROM_TOO_LARGE, True)


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        ({"query": "rate(load)"}, Code.PROM_QUERY_ERROR, "expected type range vector"),
        ({"query": "load + on () load"}, Code.PROM_QUERY_ERROR, "duplicate series"),
        ({"query": "wide", "start": END - 60, "step": 0.1}, Code.PROM_TOO_LARGE, "too many samples"),
        ({"step": "100ms"}, Code.PROM_TOO_LARGE, "step of 1s or more"),
        ({"start": END + 1}, Code.INVALID_ARGUMENT, "`end` is before `start`"),
        ({"step": 0}, Code.INVALID_ARGUMENT, "`step`"),
        ({"query": "1+" * 5000 + "1"}, Code.INVALID_ARGUMENT, "10000 characters"),
    ],
)
async def test_a_bad_query_is_refused_with_the_cause(sre, arguments, code, message):
    failure = await sre.refusal("query_range", **{"query": "load", "step": 60, **HOUR} | arguments)

    assert (failure.code, message in failure.message) == (code, True), failure.message


async def test_label_values_follow_a_selector_and_are_cut_to_fit(sre, prometheus):
    pods = await sre.call("label_values", label="pod", matchSeries='load{namespace="bank"}')
    many = await sre.call("label_values", label="n")

    assert pods == {"count": 2, "values": ["bank-0", "bank-1"]}
    assert (many["count"], many["values"][:2], "matchSeries" in many["note"]) == (10_001, ["00000", "00001"], True)


@pytest.mark.parametrize("label", ["../../status/config", "a?b#c", "%2e%2e", "..", "é"])
async def test_a_label_is_never_taken_for_a_path(sre, label):
    assert await sre.call("label_values", label=label) == {"count": 0, "values": []}


async def test_build_info_gives_the_version(sre, prometheus):
    result = await sre.call("buildinfo", timeout="10s")

    version = (await prometheus.ask("status/buildinfo"))["data"]["version"]
    assert (result["healthy"], result["version"], result["source"]) == (True, version, prometheus.url)


def test_the_four_tools_take_little_of_the_tool_list():
    tools = [tool for name, tool in cluster_tools().items() if name.startswith("prometheus_")]
    listed = [
        {
            "name": tool.name,
            "description": tool.description,
            "inputSchema": tool.signature.schema,
            "annotations": {"readOnlyHint": tool.read_only},
        }
        for tool in tools
    ]

    assert len(tools) == 4
    assert len(json.dumps(listed, separators=(",", ":"))) <= 2200
