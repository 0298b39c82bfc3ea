package rules.protected_namespaces_test

import data.lib.fixture
import data.rules.protected_namespaces

test_what_is_in_it_and_the_namespace_itself_are_denied if {
	_denied(fixture.create(fixture.deployment({})), {"protected_namespaces": ["sh*"]})
	_denied(fixture.delete(fixture.namespace("shop")), {"protected_namespaces": ["shop"]})
}

test_other_places_are_not if {
	not _denied(fixture.create(fixture.deployment({})), {"protected_namespaces": ["vault"]})
	not _denied(fixture.create({"kind": "Node"}), {"protected_namespaces": ["*"]})
}

test_nothing_is_protected_until_it_is_set if not _denied(fixture.create(fixture.deployment({})), {})

_denied(step, settings) if count(protected_namespaces.deny) == 1 with input as step with data.config as settings

test_a_cluster_wide_change_that_reaches_into_one_is_denied if {
	node := fixture.delete({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "a"}})
	found := protected_namespaces.deny with input as fixture.with_facts(node, {"reaches": ["shop", "vault"]})
		with data.config as {"protected_namespaces": ["vault"]}
	fixture.messages(found) == {"It reaches into namespace vault: that is closed to changes."}
}
