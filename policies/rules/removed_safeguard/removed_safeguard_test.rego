package rules.removed_safeguard_test

import data.lib.fixture
import data.rules.removed_safeguard

test_each_loss_is_named if {
	after := fixture.running({"resources": {"limits": {"cpu": "2"}}})
	_found(_guarded, after) == {"Container web loses its livenessProbe.", "Container web loses its memory limit."}
}

test_gaining_them_is_no_loss if _found(fixture.running({}), _guarded) == set()

test_a_removed_container_is_no_loss if _found(_guarded, fixture.running({"name": "other"})) == set()

_guarded := fixture.running({"livenessProbe": {}, "resources": {"limits": {"cpu": "1", "memory": "1Gi"}}})

_found(before, after) := fixture.messages(found) if {
	found := removed_safeguard.warn with input as fixture.update(before, after)
}
