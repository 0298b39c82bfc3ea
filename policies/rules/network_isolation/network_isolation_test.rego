package rules.network_isolation_test

import data.lib.fixture
import data.rules.network_isolation

test_pods_that_are_cut_off_are_named if {
	moved := {"direction": "ingress", "becomes": "closed", "workloads": fixture.objects(["Deployment web"], 3)}
	_found(fixture.with_facts(_step, {"isolation": [moved]})) == {"No traffic will reach Deployment web (3 pods)."}
}

test_what_is_unknown_is_taken_at_its_worst if count(_found(fixture.unchecked(_step, "isolation"))) == 1

test_a_policy_over_no_pods_is_harmless if _found(_step) == set()

_step := fixture.create(fixture.resource("networking.k8s.io/v1", "NetworkPolicy", {}))

_found(step) := fixture.messages(found) if found := network_isolation.raise with input as step
