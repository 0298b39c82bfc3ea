# METADATA
# title: Admission control changes
# description: >-
#   An admission webhook or policy is added, changed or deleted (Kubernetes' own, Gatekeeper's or Kyverno's), or a
#   namespace's Pod Security level is lowered.
# custom:
#   remedy: Check what it admits, blocks or rewrites, and what happens when it is down.
package rules.admission_control

import data.lib.finding
import data.lib.kinds
import data.lib.match

raise contains finding.saying(rego.metadata.chain(), change, "This decides what the cluster accepts.") if {
	some change in input.changes
	match.name(_groups, change.target.group)
	change.before != change.after
}

raise contains finding.saying(rego.metadata.chain(), change, "The namespace admits more privileged pods.") if {
	some change in input.changes
	change.before.metadata.labels["pod-security.kubernetes.io/enforce"]
	change.action == "update"
	kinds.of(change.target) == ["", "Namespace"]
	_strictness(change.after) < _strictness(change.before)
}

_groups := ["admissionregistration.k8s.io", "*.gatekeeper.sh", "kyverno.io", "policies.kyverno.io"]

_strictness(namespace) := object.get({"baseline": 1, "restricted": 2}, level, 0) if {
	level := object.get(namespace, ["metadata", "labels", "pod-security.kubernetes.io/enforce"], "")
}
