package rules.quota_exceeded_test

import data.lib.fixture
import data.rules.quota_exceeded

test_a_quota_raises_and_a_workload_warns if {
	facts := {"overdrawn": [{"quota": "all", "resource": "pods", "hard": "1", "needed": "3"}]}
	message := "ResourceQuota all limits pods to 1, and the namespace needs 3."
	_found(fixture.with_facts(_quota, facts)) == [{message}, set()]
	_found(fixture.with_facts(fixture.create(fixture.deployment({})), facts)) == [set(), {message}]
}

test_what_is_unknown_is_taken_at_its_worst if count(_found(fixture.unchecked(_quota, "overdrawn"))[0]) == 1

_quota := fixture.create(fixture.resource("v1", "ResourceQuota", {}))

_found(step) := [fixture.messages(raised), fixture.messages(warned)] if {
	raised := quota_exceeded.raise with input as step
	warned := quota_exceeded.warn with input as step
}
