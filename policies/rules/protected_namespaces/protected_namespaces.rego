# METADATA
# title: Protected namespace
# description: The change is in one of `protected_namespaces`, or to the Namespace itself.
# custom:
#   remedy: Ask a person to make this change, or an operator for an exception.
#   setting: protected_namespaces
package rules.protected_namespaces

import data.lib.finding
import data.lib.match

deny contains finding.saying(rego.metadata.chain(), change, message) if {
	protected := data.config.protected_namespaces
	some change in input.changes
	change.target.namespace != ""
	match.name(protected, change.target.namespace)
	message := sprintf("Namespace %s is closed to changes.", [change.target.namespace])
}
