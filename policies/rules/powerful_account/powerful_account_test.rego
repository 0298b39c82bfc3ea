package rules.powerful_account_test

import data.lib.fixture
import data.rules.powerful_account

test_power_outside_its_namespace if {
	found := _found(fixture.with_facts(_step, {"account": [fixture.right("cluster", "", "secrets", ["get"])]}))
	found == {"ServiceAccount shop/ci can read every Secret in the cluster, and this gets its token."}
}

test_a_namespace_outside_the_grants_is_not_named if {
	hidden := object.union(fixture.right("namespaces", "*", "*", ["*"]), {"namespaces": fixture.objects([], 0)})
	some message in _found(fixture.with_facts(_step, {"account": [hidden]}))
	contains(message, "can do anything in a namespace outside the proposer's grants")
}

test_inside_it_only_the_greatest_counts if {
	_found(fixture.with_facts(_step, {"account": [fixture.right("own namespace", "", "secrets", ["get"])]})) == set()
	count(_found(fixture.with_facts(_step, {"account": [fixture.right("own namespace", "*", "*", ["*"])]}))) == 1
}

test_what_is_unknown_is_taken_at_its_worst if count(_found(fixture.unchecked(_step, "account"))) == 1

_step := fixture.create(fixture.deployment({}))

_found(step) := fixture.messages(found) if found := powerful_account.raise with input as step
