# METADATA
# title: Data that goes with its pod
# description: A Pod that is evicted or deleted has emptyDir or generic ephemeral volumes.
# custom:
#   remedy: Copy out first whatever can't be made again.
package rules.emptydir_data

import data.lib.finding

warn contains finding.saying(rego.metadata.chain(), change, sprintf(loss, [concat(", ", names)])) if {
	some change in input.changes
	change.action in {"delete", "evict"}
	[change.target.group, change.target.kind] == ["", "Pod"]
	some source, loss in _losses
	names := {volume.name | some volume in change.before.spec.volumes; volume[source]}
	count(names) > 0
}

_losses := {
	"emptyDir": "The data in its emptyDir volumes will be lost: %s.",
	"ephemeral": "The claims of its ephemeral volumes will be deleted, and their data may be lost: %s.",
}
