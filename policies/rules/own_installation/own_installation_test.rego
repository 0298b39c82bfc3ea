package rules.own_installation_test

import data.lib.fixture
import data.rules.own_installation

test_the_label_protects_on_either_side if {
	plain := fixture.deployment({})
	labelled := fixture.deployment({"metadata": {"labels": {"app.kubernetes.io/name": "plangate"}}})
	_denied(fixture.update(labelled, plain), {})
	_denied(fixture.update(plain, labelled), {})
	not _denied(fixture.update(plain, plain), {})
}

test_the_namespace_that_it_runs_in_is_protected if {
	_denied(_at_home(fixture.create(fixture.deployment({}))), {})
	_denied(_at_home(fixture.delete(fixture.namespace("shop"))), {})
	not _denied(_at_home(fixture.delete(fixture.namespace("other"))), {})
}

test_cluster_objects_are_not_its_own_outside_a_cluster if {
	not _denied(fixture.create({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "a"}}), {})
}

test_only_a_drain_evicts_its_pods if {
	eviction := _at_home(fixture.evict(fixture.resource("v1", "Pod", {})))
	_denied(fixture.set_at(eviction, "/tool", "evict_pod"), {})
	not _denied(fixture.set_at(eviction, "/tool", "drain_node"), {})
}

test_the_setting_says_where_it_is if {
	step := fixture.create(fixture.deployment({}))
	_denied(step, {"installation": {"namespaces": ["shop"]}})
	not _denied(_at_home(step), {"installation": {"clusters": ["hub"]}})
}

_at_home(step) := fixture.set_at(step, "/gateway/namespace", "shop")

_denied(step, settings) if count(own_installation.deny) == 1 with input as step with data.config as settings
