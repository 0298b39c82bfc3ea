package rules.rbac_escalation_test

import data.lib.fixture
import data.rules.rbac_escalation

test_each_sweeping_word_is_named[message] if {
	some message, fields in {
		"The role gains * in verbs.": {"verbs": ["*"]},
		"The role gains escalate in verbs.": {"verbs": ["get", "escalate"]},
		"The role gains bind in verbs.": {"verbs": ["bind"]},
		"The role gains impersonate in verbs.": {"verbs": ["impersonate"]},
		"The role gains * in resources.": {"resources": ["*"]},
		"The role gains */scale in resources.": {"resources": ["*/scale"]},
		"The role gains /debug/* in nonResourceURLs.": {"nonResourceURLs": ["/debug/*"]},
		"The role gains * in apiGroups.": {"apiGroups": ["*"]},
	}
	_found(fixture.create(_role(fields))) == {message}
}

test_a_plain_role_is_not_raised if _found(fixture.create(_role({}))) == set()

test_widening_a_sweeping_rule_is_raised_and_narrowing_is_not[name] if {
	some name, [narrow, wide] in {
		"resources": [{"verbs": ["*"]}, {"verbs": ["*"], "resources": ["pods", "secrets"]}],
		"verbs": [{"verbs": ["bind"]}, {"verbs": ["*"]}],
		"no names": [{"verbs": ["*"], "resourceNames": ["a"]}, {"verbs": ["*"]}],
		"more names": [{"verbs": ["*"], "resourceNames": ["a"]}, {"verbs": ["*"], "resourceNames": ["a", "b"]}],
	}
	_found(fixture.update(_role(narrow), _role(wide))) == {"The role gains * in verbs."}
	_found(fixture.update(_role(wide), _role(narrow))) == set()
}

test_only_new_cluster_admins_are_named if {
	step := fixture.update(_binding("cluster-admin", ["sre"]), _binding("cluster-admin", ["sre", "interns"]))
	_found(step) == {"Group interns becomes cluster-admin."}
	_found(fixture.create(_binding("view", ["interns"]))) == set()
}

test_a_new_aggregation_is_raised if {
	role := object.union(_role({}), {"aggregationRule": {"clusterRoleSelectors": [{}]}})
	count(_found(fixture.create(role))) == 1
	_found(fixture.update(role, role)) == set()
}

test_a_built_in_role_with_sweeping_rules_is_named[role] if {
	some role in ["admin", "edit", "system:controller:clusterrole-aggregation-controller"]
	_found(fixture.create(_binding(role, ["interns"]))) == {sprintf("Group interns becomes %s.", [role])}
}

test_a_namesake_in_another_namespace_is_someone_new if {
	[ours, theirs] := [fixture.set_at(_binding("cluster-admin", []), "/subjects", [subject]) |
		some namespace in ["shop", "blog"]
		subject := {"kind": "ServiceAccount", "namespace": namespace, "name": "web"}
	]
	_found(fixture.update(ours, theirs)) == {"ServiceAccount blog/web becomes cluster-admin."}
}

test_passing_rules_to_other_roles_is_raised if {
	wide := _role({"verbs": ["*"]})
	labelled := fixture.set_at(wide, "/metadata/labels", {"rbac.authorization.k8s.io/aggregate-to-view": "true"})
	count(_found(fixture.update(wide, labelled))) == 1
	_found(fixture.update(labelled, labelled)) == set()
}

_role(fields) := fixture.resource("rbac.authorization.k8s.io/v1", "ClusterRole", {"rules": [rule]}) if {
	rule := object.union({"apiGroups": [""], "resources": ["pods"], "verbs": ["get"]}, fields)
}

_binding(role, groups) := fixture.resource("rbac.authorization.k8s.io/v1", "RoleBinding", {
	"roleRef": {"kind": "ClusterRole", "name": role},
	"subjects": [{"kind": "Group", "name": group} | some group in groups],
})

_found(step) := fixture.messages(found) if found := rbac_escalation.raise with input as step

test_a_binding_in_openshifts_own_group_counts if {
	fields := {"roleRef": {"name": "cluster-admin"}, "userNames": ["eve"]}
	binding := fixture.resource("authorization.openshift.io/v1", "ClusterRoleBinding", fields)
	found := rbac_escalation.raise with input as fixture.create(binding)
	fixture.messages(found) == {"User eve becomes cluster-admin."}
}
