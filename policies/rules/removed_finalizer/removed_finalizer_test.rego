package rules.removed_finalizer_test

import data.lib.fixture
import data.rules.removed_finalizer

test_a_finalizer_that_goes_is_named if {
	held := fixture.deployment({"metadata": {"finalizers": ["example.com/backup"]}})
	_found(fixture.update(held, fixture.deployment({}))) == {"Its deletion will no longer wait for example.com/backup."}
	_found(fixture.update(fixture.deployment({}), held)) == set()
}

_found(step) := fixture.messages(found) if found := removed_finalizer.raise with input as step
