# METADATA
# title: Many deletes
# description: A plan deletes at least `many_deletes` objects, 10 by default.
# custom:
#   remedy: Narrow it with labelSelector, or check that every object is meant to go.
#   setting: many_deletes
package rules.many_deletes

import data.lib.finding
import data.lib.settings

raise contains finding.saying(rego.metadata.chain(), change, message) if {
	# A question that an earlier version recorded counts only the step.
	deletes := max([input.step.delete, object.get(input, ["plan", "counts", "delete"], 0)])
	deletes >= settings.many_deletes
	message := sprintf("This plan deletes %d objects.", [deletes])
	some change in input.changes
	change.action == "delete"
}
