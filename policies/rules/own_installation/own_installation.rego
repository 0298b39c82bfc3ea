# METADATA
# title: The gateway's own installation
# description: >-
#   The object is labelled `app.kubernetes.io/name: plangate`, before or after the change, or is in the gateway's
#   namespace. Only a drain may evict its pods. No exception or warn-only mode softens this rule.
# custom:
#   remedy: Ask a person to make this change without the gateway.
#   setting: installation
package rules.own_installation

import data.lib.finding
import data.lib.installation
import data.lib.match

deny contains finding.saying(rego.metadata.chain(), change, "An agent can't change what governs it.") if {
	some change in input.changes
	_ours(change)
	[input.tool, change.action] != ["drain_node", "evict"]
}

_ours(change) if {
	some side in [change.before, change.after]
	side.metadata.labels["app.kubernetes.io/name"] == "plangate"
}

_ours(change) if match.name(installation.namespaces(change.target.cluster, input.gateway), change.target.namespace)
