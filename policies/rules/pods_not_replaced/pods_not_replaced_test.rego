package rules.pods_not_replaced_test

import data.lib.fixture
import data.rules.pods_not_replaced

test_a_workloads_pods_are_counted if {
	_found(fixture.with_facts(_step, {"stopped": 3})) == {"It stops 3 pods, which nothing replaces."}
	_found(_step) == set()
}

test_a_pod_without_a_controller if count(_found(fixture.with_facts(_step, {"bare": true}))) == 1

test_an_undo_is_not_reported if {
	undo := fixture.set_at(_step, "/changes/0/reverses", [{"tool": "apply_k8s", "level": "MEDIUM"}])
	_found(fixture.with_facts(undo, {"stopped": 3})) == set()
}

_step := fixture.delete(fixture.deployment({}))

_found(step) := fixture.messages(found) if found := pods_not_replaced.warn with input as step
