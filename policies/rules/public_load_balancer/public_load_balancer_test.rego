package rules.public_load_balancer_test

import data.lib.fixture
import data.rules.public_load_balancer

test_annotations[name] if {
	scheme := "service.beta.kubernetes.io/aws-load-balancer-scheme"
	some name, [before, after, found] in {
		"dropped": [{"networking.gke.io/load-balancer-type": "Internal"}, {}, 1],
		"opened": [{}, {scheme: "internet-facing"}, 1],
		"closed": [{}, {scheme: "internal"}, 0],
		"respelt": [{"service.beta.kubernetes.io/aws-load-balancer-internal": "true"}, {scheme: "internal"}, 0],
	}
	some kind, spec in {"Service": {"type": "LoadBalancer"}, "Ingress": {}}
	count(_found(fixture.update(_with(kind, spec, before), _with(kind, spec, after)))) == found
}

_with(kind, spec, annotations) := fixture.resource("v1", kind, {"metadata": {"annotations": annotations}, "spec": spec})

_found(step) := fixture.messages(found) if found := public_load_balancer.raise with input as step
