import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gateway.model.errors import Code, Failure
from gateway.model.formats.times import parse_duration, parse_time

NOW = 1_893_456_000  # 2030-01-01T00:00:00Z


@pytest.mark.parametrize(
    ("text", "from_now"),
    [
        ("now", 0),
        (" NOW - 1h30m ", -5400),
        ("now+500ms", 0.5),
        ("now-1.5d", -129_600),
        ("-2w", -1_209_600),
        ("1893456001.25", 1.25),
        ("2030-01-01T00:00:00Z", 0),
        ("2030-01-01t00:00:00.500000000z", 0.5),
        ("2030-01-01 02:00:00+02:00", 0),
    ],
)
def test_times(text, from_now):
    assert parse_time(text, "start", NOW) == NOW + from_now


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("2030-01-01T00:00:00", "no time zone"),
        ("2030-01-01", "no time zone"),
        ("1893456000000", "not milliseconds"),
        ("now-100y", "before 1970"),
        ("now-1M", "not a time"),
        ("01/02/2030", "not a time"),
        ("nan", "not a time"),
    ],
)
def test_an_ambiguous_time_is_refused_with_the_cause(text, cause):
    with pytest.raises(Failure, match=f"`start`.*{cause}"):
        parse_time(text, "start", NOW)


@pytest.mark.parametrize(("text", "seconds"), [("90", 90), ("0.5", 0.5), ("1m30s", 90), ("1ms", 0.001), ("1d", 86400)])
def test_durations(text, seconds):
    assert parse_duration(text, "step") == seconds


PIECES = [*"0159-+.:TZ smhdwy٣\x00\ud83d", "now", "ms", "2030-01-01", "0001-01-01T00:00:00", "+23:59", "9" * 20]


@settings(max_examples=800)
@given(st.lists(st.sampled_from(PIECES), max_size=8).map("".join) | st.text())
def test_any_text_gives_seconds_or_a_failure(text):
    for parse in (lambda: parse_time(text, "start", NOW), lambda: parse_duration(text, "step")):
        try:
            assert 0 <= parse() < 2**33
        except Failure as failure:
            assert failure.code == Code.INVALID_ARGUMENT
