# METADATA
# title: Delete that takes more with it
# description: A Namespace, CustomResourceDefinition, volume, claim or Node is deleted, or the owner of a claim.
# custom:
#   remedy: Check what goes with it, and that its data is backed up.
package rules.critical_delete

import data.lib.finding

raise contains finding.saying(rego.metadata.chain(), change, message) if {
	some change in input.changes
	change.action == "delete"
	message := _losses[[change.target.group, change.target.kind]]
}

raise contains finding.saying(rego.metadata.chain(), change, "Claims that it owns are deleted with it.") if {
	some change in input.changes
	change.action == "delete"
	not _losses[[change.target.group, change.target.kind]]
	change.facts.dependents.PersistentVolumeClaim > 0
}

_losses := {
	["", "Namespace"]: "Everything in the namespace is deleted with it.",
	["", "Node"]: "The node's pods are deleted without being drained.",
	["", "PersistentVolume"]: "The volume's data may be deleted with it.",
	["", "PersistentVolumeClaim"]: "The claim's volume and its data may be deleted with it.",
	["apiextensions.k8s.io", "CustomResourceDefinition"]: "Every object of this kind is deleted with it.",
}
