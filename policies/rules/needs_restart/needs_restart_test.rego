package rules.needs_restart_test

import data.lib.fixture
import data.rules.needs_restart

test_the_readers_are_named if {
	found := _found(fixture.with_facts(_step, {"stale": fixture.objects(["Deployment api"], 1)}))
	found == {"A new value reaches Deployment api (1 pod) only after a restart."}
}

test_what_is_unknown_is_said if count(_found(fixture.unchecked(_step, "stale"))) == 1

_step := fixture.update(fixture.resource("v1", "ConfigMap", {}), fixture.resource("v1", "ConfigMap", {}))

_found(step) := fixture.messages(found) if found := needs_restart.warn with input as step
