# METADATA
# description: |
#   Which parts of an automatic undo the approval of the failed plan covers. Asked when that plan is proposed, so that
#   its approver sees the answer, and again when the undo runs.
package approval.unattended

import data.risk

# METADATA
# description: Why this change waits for a person; undefined if it may go ahead.
obstacle(change, verdict) := change.unattended.lost if {
	change.unattended.lost != ""
} else := concat(" ", ["Taking it back could not be undone in turn.", change.facts.irreversible]) if {
	_destroys(change)
	not _stuck_pod(change)
} else := "Others have edited it since." if {
	change.unattended.edited
} else := "Something else that the plan wrote has to stay, and may need this." if {
	change.action == "delete"
	change.unattended.others_stay
	not _stuck_pod(change)
} else := _news(verdict, change.unattended.shown)

_destroys(change) if {
	change.facts.irreversible != ""
	not change.facts.partly_reversible
}

# A controller cleans up after it, which for a database is its data.
_destroys(change) if {
	change.action == "delete"
	some finalizer in change.before.metadata.finalizers
	finalizer != "service.kubernetes.io/load-balancer-cleanup"
}

_destroys(change) if {
	change.action == "delete"
	change.facts.irreversible != ""
	some kind, _ in change.facts.dependents
	not kind in _come_and_go
}

# A StatefulSet doesn't replace a pod that isn't ready, so without this its old version would not come back.
_stuck_pod(change) if {
	change.target.kind == "Pod"
	change.before.metadata.ownerReferences[_].kind == "StatefulSet"
}

_come_and_go := {"Pod", "ReplicaSet", "ControllerRevision", "Job", "Endpoints", "EndpointSlice"}

_news(verdict, shown) := sprintf("The approver was not shown this: %s", [min(unseen)]) if {
	count(shown) > 0
	unseen := {finding.message | some finding in verdict.findings; _unseen(finding, shown)}
	count(unseen) > 0
} else := sprintf("It is now %s, above the level that the approver was shown.", [verdict.level]) if {
	count(shown) > 0
	risk.rank[verdict.level] > risk.rank[risk.highest({each.level | some each in shown})]
}

_unseen(finding, shown) if {
	finding.effect == "raise"
	every each in shown {
		not {"rule": finding.rule, "effect": "raise"} in each.findings
	}
}
