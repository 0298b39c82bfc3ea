package rules.lost_budget_test

import data.lib.fixture
import data.rules.lost_budget

test_the_workloads_are_named if {
	step := fixture.with_facts(fixture.delete(_budget({})), {"unprotected": fixture.objects(["Deployment web"], 3)})
	_found(step) == {"No disruption budget will protect Deployment web (3 pods)."}
}

test_a_budget_that_allows_all[spec] if {
	some spec in [{"minAvailable": 0}, {"maxUnavailable": "100%"}]
	count(_found(fixture.update(_budget({"minAvailable": 2}), _budget(spec)))) == 1
	_found(fixture.update(_budget(spec), _budget(spec))) == set()
}

test_what_is_unknown_is_said if count(_found(fixture.unchecked(fixture.delete(_budget({})), "unprotected"))) == 1

_budget(spec) := fixture.resource("policy/v1", "PodDisruptionBudget", {"spec": spec})

_found(step) := fixture.messages(found) if found := lost_budget.warn with input as step
