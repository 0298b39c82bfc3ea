# METADATA
# title: Field taken from its manager
# description: >-
#   An apply changes a field that another field manager set. kubectl and the like act once, and are not reported.
# custom:
#   remedy: Make the change where that manager reads it from, or it may not last.
package rules.field_takeover

import data.lib.finding
import data.lib.match
import data.lib.words

# A change that could not be rehearsed shows this only when it runs, and is no reason to stop then.
warn contains finding.saying(rego.metadata.chain(), change, message) if {
	some change in input.changes
	not change.deferred
	some taken in change.facts.takeovers
	not match.name(_by_hand, taken.manager)
	fields := words.joined(taken.fields)
	message := sprintf("Takes %s from the field manager %s, which may set it back.", [fields, taken.manager])
}

_by_hand := ["kubectl", "kubectl-*", "oc", "k9s", "before-first-apply"]
