# METADATA
# title: Change freeze
# description: The change falls in, or reaches into, one of `freezes`, when it is proposed or when it runs.
# custom:
#   remedy: Propose it again after the freeze, or ask an operator for an exception.
#   setting: freezes
package rules.freezes

import data.lib.clock
import data.lib.finding
import data.lib.match
import data.lib.namespaces

deny contains finding.saying(rego.metadata.chain(), change, message) if {
	some freeze in data.config.freezes
	clock.within(freeze, input.now)
	some change in input.changes
	some lead in _leads(freeze, change)
	message := sprintf("%s%s: no changes until %s (%s).", [lead, freeze.reason, freeze.until, freeze.time_zone])
}

_leads(freeze, change) := {""} if {
	match.place(freeze, change.target)
} else := {sprintf("%s. ", [reach]) | some reach in namespaces.reached(change, freeze.namespaces)} if {
	match.place(object.remove(freeze, ["namespaces"]), change.target)
}
