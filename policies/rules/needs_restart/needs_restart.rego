# METADATA
# title: Edit that needs a restart
# description: >-
#   A key of a ConfigMap or Secret is set that running pods have read into their environment, or mount by subPath, and
#   the plan doesn't restart them afterwards.
# custom:
#   remedy: Add a restart_workload step after this one.
package rules.needs_restart

import data.lib.facts
import data.lib.finding
import data.lib.words

warn contains finding.saying(rego.metadata.chain(), change, message) if {
	some change in facts.having.stale
	stale := change.facts.stale
	message := sprintf("A new value reaches %s only after a restart.", [words.with_pods(stale)])
}

warn contains finding.saying(rego.metadata.chain(), change, message) if {
	some change in facts.having.stale
	message := words.unchecked(change, "stale", "Pods may keep the old values until they restart")
}
