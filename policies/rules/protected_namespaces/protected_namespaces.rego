# METADATA
# title: Protected namespace
# description: The change is in one of `protected_namespaces`, is to the Namespace itself, or reaches into it.
# custom:
#   remedy: Ask a person to make this change, or an operator for an exception.
#   setting: protected_namespaces
package rules.protected_namespaces

import data.lib.facts
import data.lib.finding
import data.lib.match
import data.lib.namespaces

deny contains finding.saying(rego.metadata.chain(), change, message) if {
	protected := data.config.protected_namespaces
	some change in input.changes
	change.target.namespace != ""
	match.name(protected, change.target.namespace)
	message := sprintf("Namespace %s is closed to changes.", [change.target.namespace])
}

deny contains finding.saying(rego.metadata.chain(), change, sprintf("%s: that is closed to changes.", [reach])) if {
	protected := data.config.protected_namespaces
	some change in facts.having.reaches
	some reach in namespaces.reached(change, protected)
}
