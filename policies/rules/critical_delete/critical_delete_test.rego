package rules.critical_delete_test

import data.lib.fixture
import data.rules.critical_delete

test_each_kind_is_raised_when_deleted[kind] if {
	some kind, api_version in {
		"Namespace": "v1", "Node": "v1", "PersistentVolume": "v1", "PersistentVolumeClaim": "v1",
		"CustomResourceDefinition": "apiextensions.k8s.io/v1",
	}
	obj := fixture.resource(api_version, kind, {})
	count(critical_delete.raise) == 1 with input as fixture.delete(obj)
	count(critical_delete.raise) == 0 with input as fixture.create(obj)
}

test_a_namesake_in_another_group_is_not if {
	count(critical_delete.raise) == 0 with input as fixture.delete(fixture.resource("example.com/v1", "Node", {}))
}

test_the_owner_of_a_claim_is_raised if {
	step := fixture.delete(fixture.resource("apps/v1", "StatefulSet", {}))
	count(critical_delete.raise) == 0 with input as step
	owning := fixture.set_at(step, "/changes/0/facts/dependents", {"PersistentVolumeClaim": 3})
	count(critical_delete.raise) == 1 with input as owning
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
