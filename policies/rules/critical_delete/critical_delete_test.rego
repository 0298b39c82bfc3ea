package rules.critical_delete_test

import data.lib.fixture
import data.rules.critical_delete

test_each_kind_is_raised_when_deleted[kind] if {
	some kind, api_version in {
		"Namespace": "v1", "Node": "v1", "PersistentVolume": "v1", "PersistentVolumeClaim": "v1",
		"CustomResourceDefinition": "apiextensions.k8s.io/v1",
	}
	obj := fixture.resource(api_version, kind, {"spec": {"volumeName": "disk"}})
	count(critical_delete.raise) == 1 with input as fixture.delete(obj)
	count(critical_delete.raise) == 0 with input as fixture.create(obj)
}

test_a_namesake_in_another_group_is_not if {
	count(critical_delete.raise) == 0 with input as fixture.delete(fixture.resource("example.com/v1", "Node", {}))
}

test_a_delete_that_takes_one_or_may_is_raised[kind] if {
	some kind in ["Namespace", "Node", "PersistentVolume", "PersistentVolumeClaim", "CustomResourceDefinition"]
	_said("ConfigMap", {"dependents": {kind: 3}}) == {sprintf("Objects of these kinds are deleted with it: %s.", [kind])}
	_said("ConfigMap", {"may_take": [kind]}) == {sprintf(_unknown, [kind])}
}

test_other_kinds_raise_nothing_known_or_not if {
	_said("ConfigMap", {"dependents": {"Pod": 3}, "may_take": ["Secret"], "unknown": ["secrets"]}) == set()
}

test_one_finding_tells_the_known_from_the_unknown if {
	facts := {"dependents": {"PersistentVolumeClaim": 1, "Namespace": 1}, "may_take": ["PersistentVolume", "Namespace"]}
	_said("Node", facts) == {concat(" ", [
		"The node's pods are deleted without being drained.",
		"Objects of these kinds are deleted with it: Namespace, PersistentVolumeClaim.",
		sprintf(_unknown, ["PersistentVolume"]),
	])}
}

test_a_namespaces_claims_are_not_named_again[name] if {
	some name, value in {"dependents": {"PersistentVolumeClaim": 1}, "may_take": ["PersistentVolumeClaim"]}
	_said("Namespace", {name: value}) == {"Everything in the namespace is deleted with it."}
}

test_a_question_without_may_take_is_still_raised if {
	old := json.remove(fixture.delete(fixture.namespace("shop")), ["changes/0/facts/may_take"])
	count(critical_delete.raise) == 1 with input as old
}

test_leaving_the_delete_to_kubernetes_is_raised_and_the_way_back_is_not[name] if {
	shrinking := {"volumeClaimTemplates": [{}], "persistentVolumeClaimRetentionPolicy": {"whenScaled": "Delete"}}
	some name, [kind, old, new] in {
		"owner": ["PersistentVolumeClaim", {}, {"metadata": {"ownerReferences": [{"uid": "absent"}]}}],
		"any kind's owner": ["ConfigMap", {}, {"metadata": {"ownerReferences": [{"uid": "absent"}]}}],
		"reclaim policy": ["PersistentVolume", _reclaiming("Retain"), _reclaiming("Delete")],
		"retention": ["StatefulSet", {"spec": {"replicas": 3}}, {"spec": object.union(shrinking, {"replicas": 2})}],
	}
	before := fixture.resource("v1", kind, old)
	after := fixture.resource("v1", kind, new)
	count(critical_delete.raise) == 1 with input as fixture.update(before, after)
	count(critical_delete.raise) == 0 with input as fixture.update(after, before)
	count(critical_delete.raise) == 0 with input as fixture.update(after, after)
}

_reclaiming(policy) := {"spec": {"persistentVolumeReclaimPolicy": policy}}

_unknown := "Objects of these kinds could not be looked up, and may be deleted with it: %s."

_said(kind, facts) := messages if {
	step := fixture.with_facts(fixture.delete(fixture.resource("v1", kind, {})), facts)
	messages := fixture.messages(critical_delete.raise) with input as step
}

test_a_project_is_a_namespace_and_an_unbound_claim_holds_nothing[kind] if {
	some kind, [version, expected] in {"Project": ["project.openshift.io/v1", 1], "PersistentVolumeClaim": ["v1", 0]}
	found := critical_delete.raise with input as fixture.delete(fixture.resource(version, kind, {}))
	count(found) == expected
}
