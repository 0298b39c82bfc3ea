# METADATA
# title: Delete that takes more with it
# description: >-
#   A Namespace, CustomResourceDefinition, volume, bound claim or Node is deleted, or a delete takes one with it, or
#   may because they could not be looked up; or a change leaves a delete to Kubernetes, through any object's owners, a
#   reclaim policy, or a StatefulSet that shrinks.
# custom:
#   remedy: Check what goes with it, and that its data is backed up.
package rules.critical_delete

import data.lib.finding
import data.lib.kinds

raise contains finding.saying(rego.metadata.chain(), change, concat(" ", sentences)) if {
	some change in input.changes
	change.action == "delete"
	own := _own_loss(change)
	untold := _kinds - object.get(_implied, [kinds.of(change.target)], set())
	known := {kind | some kind in untold; change.facts.dependents[kind] > 0}
	unknown := {kind | some kind in change.facts.may_take; kind in untold} - known
	sentences := [sentence |
		some sentence in [own, _listing(_known, known), _listing(_unknown, unknown)]
		sentence != ""
	]
	sentences != []
}

# Losing one of two owners counts too: the other may be absent already.
raise contains finding.saying(rego.metadata.chain(), change, message) if {
	some change in input.changes
	change.action == "update"
	not _owners(change.after) in {set(), _owners(change.before)}
	loss := object.get(_losses, [kinds.of(change.target)], "So is all that it owns.")
	message := sprintf("Its owners change, and it is deleted once they are absent. %s", [loss])
}

raise contains finding.saying(rego.metadata.chain(), change, "Its data is deleted once no claim holds it.") if {
	some change in input.changes
	change.before.spec.persistentVolumeReclaimPolicy == "Retain"
	change.after.spec.persistentVolumeReclaimPolicy != "Retain"
}

raise contains finding.saying(rego.metadata.chain(), change, "The claims of the pods that go are deleted.") if {
	some change in input.changes
	change.after.spec.persistentVolumeClaimRetentionPolicy.whenScaled == "Delete"
	change.after.spec.volumeClaimTemplates[0]
	change.after.spec.replicas < change.before.spec.replicas
}

_own_loss(change) := "" if {
	kinds.of(change.target) == ["", "PersistentVolumeClaim"]
	object.get(change.before, ["spec", "volumeName"], "") == ""
} else := object.get(_losses, [kinds.of(change.target)], "")

_owners(obj) := {owner.uid | some owner in obj.metadata.ownerReferences}

_losses := {
	["", "Namespace"]: "Everything in the namespace is deleted with it.",
	["", "Node"]: "The node's pods are deleted without being drained.",
	["", "PersistentVolume"]: "The volume's data may be deleted with it.",
	["", "PersistentVolumeClaim"]: "The claim's volume and its data may be deleted with it.",
	["apiextensions.k8s.io", "CustomResourceDefinition"]: "Every object of this kind is deleted with it.",
}

_kinds contains kind if some [_, kind], _ in _losses

# What a kind's own sentence has said already.
_implied := {
	["", "Namespace"]: {"PersistentVolumeClaim"},
	["", "PersistentVolumeClaim"]: {"PersistentVolume"},
}

# Kinds alone, with no names or counts: the objects may lie outside the caller's grants.
_known := "Objects of these kinds are deleted with it: %s."

_unknown := "Objects of these kinds could not be looked up, and may be deleted with it: %s."

_listing(format, kinds) := sprintf(format, [concat(", ", kinds)]) if {
	count(kinds) > 0
} else := ""
