# METADATA
# description: Wall-clock times as people write them in the settings.
package lib.clock

# METADATA
# description: |
#   Whether a moment lies in a window, whose `from` and `until` are both dates (`2030-12-20`, `2030-12-20 18:00`),
#   times of the week (`Fri 16:00`) or times of day (`22:00`). An `until` with no time includes its whole day.
within(window, now) if {
	local := _local(now, window.time_zone, _layout(window.from))
	_between(_position(window.from, "00:00"), _position(local, ""), _position(window.until, "24:00"))
}

# METADATA
# description: Whether a date, in UTC, is over.
passed(date, now) if _local(now, "UTC", "2006-01-02") > substring(date, 0, 10)

_local(now, zone, layout) := time.format([time.parse_rfc3339_ns(now), zone, layout])

_layout(text) := "2006-01-02 15:04" if {
	contains(text, "-")
} else := "15:04" if {
	regex.match(`^\d`, text)
} else := "Mon 15:04"

# A day and a time of day, which sort as they follow each other.
_position(text, fallback) := [_day(text), _time(text, fallback)]

_day(text) := substring(text, 0, 10) if {
	contains(text, "-")
} else := object.get(_weekdays, lower(substring(text, 0, 3)), 0)

_weekdays := {"mon": 1, "tue": 2, "wed": 3, "thu": 4, "fri": 5, "sat": 6, "sun": 7}

_time(text, _) := sprintf("%05s", [found]) if some found in regex.find_n(`\d?\d:\d\d`, text, 1)

_time(text, fallback) := fallback if not contains(text, ":")

_between(start, now, end) if {
	start <= now
	now < end
}

# A weekly or daily window may run past the end of its week or day.
_between(start, now, end) if {
	is_number(start[0])
	end < start
	true in {start <= now, now < end}
}
