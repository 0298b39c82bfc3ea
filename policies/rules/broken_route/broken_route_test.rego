package rules.broken_route_test

import data.lib.fixture
import data.rules.broken_route

test_a_route_to_what_is_not_there if {
	route := fixture.broken({"relation": "routes to", "kind": "Service", "sources": fixture.objects(["Ingress web"], 0)})
	_found(fixture.with_facts(_step, {"missing": [route]})) == {"Ingress web routes to Service db, which does not exist."}
	found := _found(fixture.with_facts(_step, {"users": [object.union(route, {"parts": ["80"]}), fixture.broken({})]}))
	found == {"Ingress web routes to port 80 of Service db, which goes."}
}

test_unknown_services_are_taken_at_their_worst if {
	count(_found(fixture.with_facts(_step, {"unchecked": {"missing": ["services"]}}))) == 1
	_found(fixture.unchecked(_step, "missing")) == set()
}

_step := fixture.create(fixture.resource("networking.k8s.io/v1", "Ingress", {}))

_found(step) := fixture.messages(found) if found := broken_route.raise with input as step
