# METADATA
# title: Many deletes
# description: One step deletes at least `many_deletes` objects, 10 by default.
# custom:
#   remedy: Narrow it with labelSelector, or check that every object is meant to go.
#   setting: many_deletes
package rules.many_deletes

import data.lib.finding
import data.lib.settings

raise contains finding.saying(rego.metadata.chain(), change, message) if {
	input.step.delete >= settings.many_deletes
	message := sprintf("This step deletes %d objects.", [input.step.delete])
	some change in input.changes
	change.action == "delete"
}
