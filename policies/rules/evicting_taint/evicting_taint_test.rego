package rules.evicting_taint_test

import data.lib.fixture
import data.rules.evicting_taint

test_the_pods_are_counted if {
	found := _found(fixture.with_facts(_step, {"driven_out": fixture.objects(["Deployment web in shop"], 2)}))
	found == {"It drives out Deployment web in shop (2 pods), whatever their budgets say."}
}

test_what_is_unknown_is_taken_at_its_worst if count(_found(fixture.unchecked(_step, "driven_out"))) == 1

_step := fixture.update(fixture.resource("v1", "Node", {}), fixture.resource("v1", "Node", {}))

_found(step) := fixture.messages(found) if found := evicting_taint.raise with input as step
