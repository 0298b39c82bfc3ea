package main.call_test

import data.lib.fixture
import data.main.call

test_masks_that_the_gateway_has_are_left_out_unless_rego_adds_to_them if {
	_decide({"has_masks": true}, {}).masks == "as before" with data.bundle.fixed_masks as true
	_decide({"has_masks": true}, {}).masks == data.redaction with data.bundle.fixed_masks as false
}

test_a_read_is_low_and_masked if {
	decision := _decide({}, {})
	[decision.allow, decision.level, decision.masks] == [true, "LOW", data.redaction]
	decision.scope.read == {"namespaces": {"*"}, "cluster_objects": true}
	decision.scope.reveal == {"namespaces": set(), "cluster_objects": false}
}

test_each_call_gets_its_outcome[name] if {
	off := {"force_approval": false}
	some name, [asked, changed, expected] in {
		"unknown tool": [{"kind": "unknown"}, {}, "INVALID_ARGUMENT"],
		"direct LOW write": [_write, {}, "APPROVAL_REQUIRED"],
		"direct write, switch off": [_write, off, "allowed"],
		"step": [_step, {}, "allowed"],
		"step, switch off": [_step, off, "POLICY_DENIED"],
		"a person's step, switch off": [object.union(_step, {"caller": fixture.reviewer}), off, "allowed"],
		"read as a step": [{"in_plan": true}, {}, "POLICY_DENIED"],
		"step off the whitelist": [_step, {"whitelist": []}, "POLICY_DENIED"],
		"direct write off the whitelist": [_write, {"force_approval": false, "whitelist": []}, "POLICY_DENIED"],
		"plan tool": [_plan, {}, "allowed"],
		"plan tool, switch off": [_plan, off, "POLICY_DENIED"],
		"plan tool with no grant": [_plan, _shop_reader, "POLICY_DENIED"],
		"read in the grant": [{}, _shop_reader, "allowed"],
		"read with no namespace": [{"aim": {"namespace": ""}}, _shop_reader, "allowed"],
		"read outside the grant": [{"aim": {"namespace": "vault"}}, _shop_reader, "POLICY_DENIED"],
		"asking about elsewhere": [{"tool": "check_permission", "aim": {"namespace": "vault"}}, _shop_reader, "allowed"],
		"step with a grant to read": [_step, _shop_reader, "POLICY_DENIED"],
		"no grant": [{}, {"access": []}, "NOT_FOUND"],
	}
	_outcome(_decide(asked, changed)) == expected
}

test_a_forbidden_cluster_looks_like_a_missing_one if {
	forbidden := _decide({"aim": {"cluster": "dev"}}, _shop_reader)
	missing := _decide({"aim": {"cluster": "dev"}, "clusters": ["prod"]}, _shop_reader)
	forbidden == missing
	missing.reasons == [`There is no cluster "dev" that you may use. Pass one of these as clusterId: ["prod"].`]
}

test_the_scope_is_the_union_of_the_matching_grants if {
	access := [
		fixture.grant(["*"], ["*"], ["shop"], ["read"]),
		fixture.grant(["sre"], ["pr*"], ["team-*"], ["read", "reveal_secrets"]),
		fixture.grant(["sre"], ["dev"], ["*"], ["read", "propose"]),
		fixture.grant(["admins"], ["*"], ["*"], ["read", "propose"]),
	]
	scope := _decide({"caller": {"groups": ["sre"]}}, {"access": access, "prometheus": {"aggregates": "reject"}}).scope
	scope.read == {"namespaces": {"shop", "team-*"}, "cluster_objects": false}
	[scope.reveal.namespaces, scope.propose.namespaces, scope.aggregates] == [{"team-*"}, set(), "reject"]
}

test_closed_namespaces_are_those_that_a_rule_refuses if {
	home := {"gateway": {"namespace": "plangate"}}
	_decide(home, {"protected_namespaces": ["vault"]}).scope.closed == {"plangate", "vault"}
	_decide({}, {"protected_namespaces": ["vault"], "warn_only": ["protected_namespaces"]}).scope.closed == set()
}

test_no_aggregated_group_is_rehearsed_unless_listed if {
	_decide(_step, {}).rehearse_aggregated == []
	_decide(_step, {"rehearse_aggregated": ["example.com"]}).rehearse_aggregated == ["example.com"]
}

test_without_settings_there_is_no_decision if not _decide({}, {"approval": null})

_write := {"tool": "scale_workload", "kind": "write"}

_step := object.union(_write, {"in_plan": true})

_plan := {"tool": "create_plan", "kind": "plan", "aim": {"cluster": "", "namespace": ""}}

_shop_reader := {"access": [fixture.grant(["*"], ["prod"], ["shop"], ["read"])]}

_outcome(decision) := "allowed" if decision.allow

_outcome(decision) := decision.code if decision.allow == false

_decide(asked, changed) := decision if {
	read := {
		"now": fixture.now, "caller": fixture.agent, "gateway": {"namespace": ""},
		"tool": "get_k8s", "kind": "read", "in_plan": false, "clusters": ["prod", "dev"],
		"aim": {"cluster": "prod", "namespace": "shop", "group": "", "resource": "pods", "name": "web"},
	}
	decision := call.decision with input as object.union(read, asked) with data.config as fixture.settings(changed)
}
