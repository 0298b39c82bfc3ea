package rules.in_use_test

import data.lib.fixture
import data.rules.in_use

test_users[name] if {
	two := fixture.objects(["CronJob report", "Deployment api"], 2)
	scaler := {"relation": "scales", "kind": "Deployment", "sources": fixture.objects(["HorizontalPodAutoscaler db"], 0)}
	some name, [fields, raised, warned] in {
		"an object": [{"sources": two}, {"CronJob report and Deployment api use Secret db."}, set()],
		"keys": [{"parts": ["url", "user"]}, {"Deployment api uses keys url and user of Secret db."}, set()],
		"optional": [{"optional": true}, set(), {"Deployment api uses Secret db, as optional."}],
		"an autoscaler": [scaler, set(), {"HorizontalPodAutoscaler db scales Deployment db."}],
		"a route": [{"relation": "routes to"}, set(), set()],
	}
	_found(fixture.with_facts(_delete("Secret"), {"users": [fixture.broken(fields)]})) == [raised, warned]
}

test_what_is_unknown_is_taken_at_its_worst if {
	message := "Something may still need it, since pods could not be looked up."
	_found(fixture.unchecked(_delete("Secret"), "users")) == [{message}, set()]
	_found(fixture.unchecked(_delete("Role"), "users")) == [set(), {message}]
}

_delete(kind) := fixture.delete(fixture.resource("v1", kind, {}))

_found(step) := [fixture.messages(raised), fixture.messages(warned)] if {
	raised := in_use.raise with input as step
	warned := in_use.warn with input as step
}
