# METADATA
# title: Something else will put it back
# description: >-
#   Argo CD, Flux, Helm or a controller manages the object, or an autoscaler sets its replicas. Restarts, and pods
#   that are removed so that their controller replaces them, are not reported.
# custom:
#   remedy: Make the change at its source as well, or it will not last.
package rules.managed_elsewhere

import data.lib.finding

warn contains finding.saying(rego.metadata.chain(), change, sprintf("It is managed by %s.", [manager])) if {
	some change in input.changes
	not _replaced_pod(change)
	not _restart(change)
	manager := _manager(change.before.metadata)
}

warn contains finding.saying(rego.metadata.chain(), change, message) if {
	some change in input.changes
	change.facts.autoscaler != ""
	change.before.spec.replicas != change.after.spec.replicas
	message := sprintf("Its replicas are set by HorizontalPodAutoscaler %s.", [change.facts.autoscaler])
}

# The nearest manager first: a controller copies labels from its own object, and Argo CD and Flux run Helm.
_manager(metadata) := sprintf("%s %s", [owner.kind, owner.name]) if {
	owner := [reference | some reference in metadata.ownerReferences; reference.controller == true][0]
} else := sprintf("Argo CD application %s", [split(id, ":")[0]]) if {
	id := metadata.annotations["argocd.argoproj.io/tracking-id"]
} else := sprintf("Argo CD application %s", [name]) if {
	name := metadata.labels["argocd.argoproj.io/instance"]
} else := sprintf("Flux HelmRelease %s", [name]) if {
	name := metadata.labels["helm.toolkit.fluxcd.io/name"]
} else := sprintf("Flux Kustomization %s", [name]) if {
	name := metadata.labels["kustomize.toolkit.fluxcd.io/name"]
} else := sprintf("Helm release %s", [name]) if {
	name := metadata.annotations["meta.helm.sh/release-name"]
} else := "Helm" if {
	metadata.labels["app.kubernetes.io/managed-by"] == "Helm"
}

_replaced_pod(change) if {
	change.target.kind == "Pod"
	change.after == null
	some owner in change.before.metadata.ownerReferences
	owner.controller == true
}

_restart(change) if {
	change.action == "update"
	_stamp(change.before) != _stamp(change.after)
	_unstamped(change.before) == _unstamped(change.after)
}

_stamp(obj) := object.get(obj, array.concat(_template, [_restarted_at]), "")

# The annotations stand apart, because a restart may bring the first of them.
_unstamped(obj) := [
	object.remove(object.get(obj, _template, {}), [_restarted_at]),
	object.remove(object.get(obj.metadata, "annotations", {}), ["kubernetes.io/change-cause"]),
	json.remove(obj, [_template, ["metadata", "annotations"]]),
]

_template := ["spec", "template", "metadata", "annotations"]

_restarted_at := "kubectl.kubernetes.io/restartedAt"
