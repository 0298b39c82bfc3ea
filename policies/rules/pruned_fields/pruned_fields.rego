# METADATA
# title: Schema that drops stored data
# description: >-
#   A CustomResourceDefinition's new schema lacks fields that its objects hold, or may hold if they could not be
#   looked up. Kubernetes prunes those fields.
# custom:
#   remedy: Keep the fields in the schema, or back up the objects and move their data first.
package rules.pruned_fields

import data.lib.finding

raise contains finding.saying(rego.metadata.chain(), change, message) if {
	some change in input.changes
	count(change.facts.pruned) > 0
	message := sprintf("%s: %s.", [_loss(change), _first_few(change.facts.pruned)])
}

_loss(change) := "Its objects could not be looked up. Any values that they hold in these fields will be lost" if {
	change.after.spec.names.plural in change.facts.unknown
} else := "The values that its objects hold in these fields will be lost"

_first_few(fields) := concat(", ", fields) if {
	count(fields) <= _named
} else := sprintf("%s and %d more", [concat(", ", array.slice(fields, 0, _named)), count(fields) - _named])

_named := 5
