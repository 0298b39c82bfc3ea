package lib.clock_test

import data.lib.clock
import data.lib.fixture

# It is Wednesday, 2 January 2030, 13:00 in Berlin.
test_inside[sprintf("%s to %s", window)] if {
	some window in [
		["2030-01-02", "2030-01-02"], ["2029-12-20", "2030-01-02 13:01"], ["2030-01-02 13:00", "2030-02-01"],
		["Wed 13:00", "Wed 13:01"], ["Sun", "Wednesday"], ["tue 9:00", "Mon 08:00"],
		["9:00", "17:00"], ["22:00", "14:00"],
	]
	clock.within(_berlin(window), fixture.now)
}

test_outside[sprintf("%s to %s", window)] if {
	some window in [
		["2029-12-20", "2030-01-01"], ["2029-12-20", "2030-01-02 13:00"], ["2030-01-02 13:01", "2030-02-01"],
		["Fri 16:00", "Mon 08:00"], ["Sat", "Sun"], ["Mon", "Wed 9:00"],
		["22:00", "06:00"], ["12:00", "13:00"],
	]
	not clock.within(_berlin(window), fixture.now)
}

test_summer_time_is_followed if clock.within(_berlin(["14:00", "14:01"]), "2030-07-01T12:00:00Z")

test_a_date_lasts_to_its_end if {
	not clock.passed("2030-01-02", "2030-01-02T23:59:59Z")
	clock.passed("2030-01-02", "2030-01-03T00:00:00Z")
}

_berlin(window) := {"from": window[0], "until": window[1], "time_zone": "Europe/Berlin"}
