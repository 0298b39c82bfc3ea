# METADATA
# title: Sweeping permissions
# description: >-
#   A binding gives cluster-admin to someone new, or a role gains a wildcard, an aggregation rule, or the verb
#   escalate, bind or impersonate.
# custom:
#   remedy: Name the verbs and resources that are needed, in a role of their own.
package rules.rbac_escalation

import data.lib.finding

raise contains finding.saying(rego.metadata.chain(), change, message) if {
	some change in input.changes
	change.target.group == "rbac.authorization.k8s.io"
	some message in union({_new_admins(change), _new_powers(change), _new_aggregation(change)})
}

_new_admins(change) := {sprintf("%v %v becomes cluster-admin.", [kind, name]) |
	some [kind, _, name] in (_admins(change.after) - _admins(change.before))
}

_admins(binding) := {[subject.kind, object.get(subject, "namespace", ""), subject.name] |
	binding.roleRef.kind == "ClusterRole"
	binding.roleRef.name == "cluster-admin"
	some subject in binding.subjects
}

_new_powers(change) := {sprintf("The role gains %s in %s.", [word, field]) |
	some rule in change.after.rules
	some field, words in _sweeping
	some word in rule[field]
	word in words
	not _held(rule, change.before)
}

_sweeping := {
	"verbs": {"*", "escalate", "bind", "impersonate"},
	"resources": {"*", "*/*"},
	"apiGroups": {"*"},
	"nonResourceURLs": {"*"},
}

# One rule of the old role allowed all that this one does.
_held(rule, role) if {
	some old in role.rules
	every field in object.keys(_sweeping) {
		_within(object.get(rule, field, []), object.get(old, field, []))
	}
	_names_within(object.get(rule, "resourceNames", []), object.get(old, "resourceNames", []))
}

_within(new, old) if count({word | some word in new; not word in old; not "*" in old}) == 0

# No names means all names.
_names_within(_, [])

_names_within(new, old) if {
	count(new) > 0
	not "*" in old
	_within(new, old)
}

_new_aggregation(change) := {"The role takes on the rules of other roles, by label." |
	some selector in change.after.aggregationRule.clusterRoleSelectors
	not selector in [old | some old in change.before.aggregationRule.clusterRoleSelectors]
}
