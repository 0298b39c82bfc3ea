package rules.many_deletes_test

import data.lib.fixture
import data.rules.many_deletes

test_the_whole_plan_counts_and_not_the_batch if {
	_found(10, {}) == {"This plan deletes 10 objects."}
	_found(9, {}) == set()
}

test_the_threshold_is_a_setting if count(_found(3, {"many_deletes": 3})) == 1

_found(deletes, settings) := fixture.messages(found) if {
	step := fixture.set_at(fixture.delete(fixture.deployment({})), "/plan/counts/delete", deletes)
	found := many_deletes.raise with input as step with data.config as settings
}
