package rules.field_takeover_test

import data.lib.fixture
import data.rules.field_takeover

test_only_a_manager_that_comes_back_is_reported if {
	takeovers := [{"manager": manager, "fields": ["spec.replicas"]} | some manager in ["helm", "kubectl-edit"]]
	step := fixture.with_facts(fixture.update(fixture.deployment({}), fixture.deployment({})), {"takeovers": takeovers})
	_found(step) == {"Takes spec.replicas from the field manager helm, which may set it back."}
	_found(fixture.set_at(step, "/changes/0/deferred", true)) == set()
}

_found(step) := fixture.messages(found) if found := field_takeover.warn with input as step
