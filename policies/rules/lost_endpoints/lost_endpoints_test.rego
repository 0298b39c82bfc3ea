package rules.lost_endpoints_test

import data.lib.fixture
import data.rules.lost_endpoints

test_endpoints[name] if {
	dead := {"port": 80, "target": 9090, "declared": ["8080"], "worked": true}
	to_nowhere := "Port 80 of Service web leads to port 9090, which its 3 pods don't declare. Declared: 8080."
	none := "Service web selects no pods, and will have no endpoints."
	unready := "Service web has 3 endpoints now, and will select 2 pods, none ready."
	some name, [fields, raised, warned] in {
		"none left": [{}, {"Service web has 3 endpoints now, and will have none."}, set()],
		"none ready": [{"ready": 0}, {"Service web selects 3 pods now, none ready, and will have none."}, set()],
		"deleted": [{"state": "deleted"}, {"Service web has 3 endpoints now, and is deleted while its pods stay."}, set()],
		"only unready ones left": [{"after": 2, "none_ready": true}, {unready}, set()],
		"fewer": [{"after": 1}, set(), set()],
		"a port that worked": [{"after": 3, "dead_ports": [dead]}, {to_nowhere}, set()],
		"a new port": [{"after": 3, "dead_ports": [object.union(dead, {"worked": false})]}, set(), {to_nowhere}],
		"never any": [{"before": 0, "selects_nothing": true}, set(), {none}],
	}
	_found(fixture.with_facts(_update, {"endpoints": [object.union(_web, fields)]})) == [raised, warned]
}

test_what_is_unknown_is_taken_at_its_worst if {
	found := _found(fixture.unchecked(_update, "endpoints"))[0]
	found == {"A Service may be left without endpoints, since pods could not be looked up."}
	[raised, warned] := _found(fixture.unchecked(fixture.create(_service), "endpoints"))
	[count(raised), count(warned)] == [0, 1]
}

_service := fixture.resource("v1", "Service", {})

_update := fixture.update(_service, _service)

_web := {
	"service": "web", "ready": 3, "before": 3, "after": 0,
	"state": "kept", "selects_nothing": false, "dead_ports": [],
}

_found(step) := [fixture.messages(raised), fixture.messages(warned)] if {
	raised := lost_endpoints.raise with input as step
	warned := lost_endpoints.warn with input as step
}
