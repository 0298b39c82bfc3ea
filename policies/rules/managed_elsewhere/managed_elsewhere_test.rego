package rules.managed_elsewhere_test

import data.lib.fixture
import data.rules.managed_elsewhere

test_the_manager_is_named[manager] if {
	some manager, metadata in {
		"Database orders": {"ownerReferences": [{"kind": "Database", "name": "orders", "controller": true}]},
		"Argo CD application shop": {"annotations": {"argocd.argoproj.io/tracking-id": "shop:apps/Deployment:shop/web"}},
		"Argo CD application cart": {"labels": {"argocd.argoproj.io/instance": "cart"}},
		"Flux HelmRelease shop": {"labels": {"helm.toolkit.fluxcd.io/name": "shop", "app.kubernetes.io/managed-by": "Helm"}},
		"Flux Kustomization apps": {"labels": {"kustomize.toolkit.fluxcd.io/name": "apps"}},
		"Helm release shop": {"annotations": {"meta.helm.sh/release-name": "shop"}},
		"Helm": _helm,
	}
	before := fixture.deployment({"metadata": metadata})
	expected := {sprintf("It is managed by %s.", [manager])}
	_found(fixture.update(before, _scaled(before))) == expected
	_found(fixture.delete(before)) == expected
	_found(fixture.create(before)) == set()
}

test_an_autoscaler_is_named_only_when_replicas_change if {
	before := fixture.deployment({})
	scaled := fixture.set_at(fixture.update(before, _scaled(before)), "/changes/0/facts/autoscaler", "web")
	_found(scaled) == {"Its replicas are set by HorizontalPodAutoscaler web."}
	_found(fixture.set_at(scaled, "/changes/0/after/spec/replicas", 2)) == set()
}

test_a_restart_alone_is_not_reported if {
	before := fixture.deployment({"metadata": _helm})
	stamp := {"kubectl.kubernetes.io/restartedAt": fixture.now}
	restarted := fixture.set_at(before, "/spec/template/metadata/annotations", stamp)
	_found(fixture.update(before, restarted)) == set()
	with_cause := fixture.set_at(restarted, "/metadata/annotations", {"kubernetes.io/change-cause": "A restart"})
	_found(fixture.update(before, with_cause)) == set()
	count(_found(fixture.update(before, _scaled(restarted)))) == 1
}

test_removing_a_controllers_pod_is_not_reported if {
	owner := {"kind": "ReplicaSet", "name": "web-1", "controller": true}
	pod := fixture.resource("v1", "Pod", {"metadata": {"ownerReferences": [owner]}})
	_found(fixture.evict(pod)) == set()
	_found(fixture.delete(pod)) == set()
}

_helm := {"labels": {"app.kubernetes.io/managed-by": "Helm"}}

_scaled(obj) := fixture.set_at(obj, "/spec/replicas", 5)

_found(step) := fixture.messages(found) if found := managed_elsewhere.warn with input as step
