# METADATA
# title: Change in kube-system
# description: The whole cluster depends on what runs in kube-system.
# custom:
#   remedy: Say in the description why the cluster's own components must change.
package rules.kube_system

import data.lib.finding

raise contains finding.of(rego.metadata.chain(), change) if {
	some change in input.changes
	change.target.namespace == "kube-system"
}
