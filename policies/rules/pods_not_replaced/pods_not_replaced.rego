# METADATA
# title: Pods that nothing replaces
# description: >-
#   A workload that runs pods is deleted, or a pod that no controller manages is evicted or deleted. An undo that
#   takes back what its plan made is not reported.
# custom:
#   remedy: Check that what stops is no longer needed.
package rules.pods_not_replaced

import data.lib.facts
import data.lib.finding
import data.lib.words

warn contains finding.saying(rego.metadata.chain(), change, message) if {
	some fact in ["stopped", "bare"]
	some change in facts.having[fact]
	count(object.get(change, "reverses", [])) == 0
	message := _loss(change)
}

_loss(change) := sprintf("It stops %s, which nothing replaces.", [running]) if {
	running := words.counted(change.facts.stopped, "pod")
} else := "No controller manages this pod, so nothing will replace it." if {
	change.facts.bare
}
