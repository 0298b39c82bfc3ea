# METADATA
# title: Change freeze
# description: The change falls in one of `freezes`, when it is proposed or when it runs.
# custom:
#   remedy: Propose it again after the freeze, or ask an operator for an exception.
#   setting: freezes
package rules.freezes

import data.lib.clock
import data.lib.finding
import data.lib.match

deny contains finding.saying(rego.metadata.chain(), change, message) if {
	some freeze in data.config.freezes
	clock.within(freeze, input.now)
	some change in input.changes
	match.place(freeze, change.target)
	message := sprintf("%s: no changes until %s (%s).", [freeze.reason, freeze.until, freeze.time_zone])
}
