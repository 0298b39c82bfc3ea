package rules.weakened_security_test

import data.lib.fixture
import data.rules.weakened_security

test_a_dropped_context_names_what_is_lost if {
	strict := {"runAsUser": 1000, "allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}}
	found := _found(fixture.update(fixture.running({"securityContext": strict}), fixture.running({})))
	found == {"Container web loses allowPrivilegeEscalation=false, its non-root user and the drop of ALL capabilities."}
}

test_what_moves_to_the_pod_is_not_lost if {
	context := {"securityContext": {"runAsNonRoot": true}}
	in_pod := fixture.deployment({"spec": {"template": {"spec": context}}})
	_found(fixture.update(fixture.running(context), in_pod)) == set()
	count(_found(fixture.update(in_pod, fixture.running({})))) == 1
}

test_a_container_that_only_comes_or_goes_loses_nothing if {
	strict := {"securityContext": {"runAsNonRoot": true}}
	one := fixture.running(strict)
	with_plain := fixture.set_at(one, "/spec/template/spec/containers/-", {"name": "plain"})
	_found(fixture.update(one, with_plain)) == set()
	_found(fixture.update(with_plain, fixture.running({"name": "plain"}))) == set()
}

test_a_new_name_hides_no_loss if {
	old := fixture.running({"name": "old", "securityContext": {"runAsNonRoot": true}})
	_found(fixture.update(old, fixture.running({}))) == {"Container web loses its non-root user."}
	_found(fixture.update(old, fixture.running({"securityContext": {"runAsUser": 1000}}))) == set()
}

_found(step) := fixture.messages(found) if found := weakened_security.raise with input as step
