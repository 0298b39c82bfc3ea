# METADATA
# description: The settings of config/data.yaml that have a default. Access and approval have none.
package lib.settings

# METADATA
# description: Without settings, every decision is undefined, which the gateway takes as a refusal.
loaded if {
	is_array(data.config.access)
	is_array(data.config.approval)
}

default force_approval := true

force_approval := false if data.config.force_approval == false

default aggregates := "scope"

aggregates := data.config.prometheus.aggregates

default max_open_plans := 50

max_open_plans := data.config.max_open_plans

default many_deletes := 10

many_deletes := data.config.many_deletes

default rehearse_aggregated := []

rehearse_aggregated := data.config.rehearse_aggregated

lifetime_ns(name) := _nanoseconds(object.get(data.config, ["lifetimes", name], _lifetimes[name]))

_lifetimes := {"draft": "30m", "review": "30m", "token": "15m", "schedule": "7d"}

_nanoseconds(lifetime) := lifetime * 1000000000 if is_number(lifetime)

_nanoseconds(lifetime) := time.parse_duration_ns(sprintf("%dh%s", [hours, rest])) if {
	is_string(lifetime)
	[_, days, rest] := regex.find_all_string_submatch_n(`^(?:(\d+)d)?(.*)$`, lifetime, 1)[0]
	hours := 24 * sum([to_number(days) | days != ""])
}
