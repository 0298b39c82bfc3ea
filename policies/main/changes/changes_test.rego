package main.changes_test

import data.lib.fixture
import data.lib.offline
import data.main.changes

test_a_change_has_its_tools_level if _decide(_step, {}, {}).verdicts == [{"level": "MEDIUM", "findings": set()}]

test_only_the_change_that_a_rule_names_is_raised if {
	step := offline.step([[null, fixture.deployment({})], [null, fixture.namespace("shop")]], fixture.now)
	decision := _decide(step, {}, _rule("raise"))
	[verdict.level | some verdict in decision.verdicts] == ["HIGH", "MEDIUM"]
	decision.allow
}

test_a_denial_carries_rule_message_and_remedy if {
	decision := _decide(_step, {}, _rule("deny"))
	[decision.allow, decision.reasons] == [false, {"Deployment shop/web: Title (rule mine). Message. Remedy."}]
}

test_a_finding_that_names_no_change_still_denies if {
	_decide(_step, {}, {"mine": {"deny": {"No."}}}).reasons == {"Deployment shop/web: mine (rule mine). No."}
}

test_outside_its_grants_a_caller_hears_only_that if {
	node := fixture.create({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "a"}})
	decision := _decide(node, {"access": [fixture.grant(["*"], ["*"], ["shop"], ["propose"])]}, _rule("deny"))
	[reason] := sort(decision.reasons)
	startswith(reason, "No grant lets you propose changes to the cluster-scoped objects")
}

test_a_change_with_no_approval_entry_is_refused if {
	changed := {"approval": [{"levels": ["LOW", "MEDIUM"], "approvers": ["approvers"]}]}
	_decide(_step, changed, {}).allow
	_decide(_step, changed, _rule("raise")).allow == false
}

test_a_tool_off_the_whitelist_is_refused if _decide(_step, {"whitelist": []}, {}).allow == false

test_an_exception_leaves_a_warning_with_its_reason if {
	[verdict] := _decide(_step, _except({}), _rule("deny")).verdicts
	[found] := sort(verdict.findings)
	[found.effect, found.message] == ["warn", "Message. (Excepted until 2030-01-02: Why)"]
}

test_an_exception_silences_a_warning if _decide(_step, _except({}), _rule("warn")).verdicts[0].findings == set()

test_an_exception_holds_only_in_its_scope_and_time[field] if {
	some field, value in {
		"until": "2030-01-01", "rule": "other", "clusters": ["dev"], "namespaces": ["vault"],
		"kinds": ["Pod"], "names": ["cart"], "tools": ["patch_k8s"], "groups": ["sre"],
	}
	_decide(_step, _except({field: value}), _rule("deny")).allow == false
}

test_warn_only_neither_denies_nor_raises[effect] if {
	some effect in ["deny", "raise"]
	decision := _decide(_step, {"warn_only": ["mine"]}, _rule(effect))
	[decision.allow, decision.verdicts[0].level, count(decision.verdicts[0].findings)] == [true, "MEDIUM", 1]
}

test_nothing_softens_self_protection if {
	changed := object.union(_except({"rule": "own_installation"}), {"warn_only": ["own_installation"]})
	_decide(_step, changed, {"own_installation": _rule("deny").mine}).allow == false
}

test_at_execution[name] if {
	four_eyes := {"approval": [{"approvers": ["approvers"], "count": 2}]}
	raised := {"level": "HIGH", "findings": [{"rule": "mine", "effect": "raise"}]}
	direct := {"direct": true, "approvals": []}
	some name, [change, approved, changed, rules, allowed] in {
		"as approved": [{}, {}, {}, {}, true],
		"raised as seen": [{"seen": raised}, {}, {}, _rule("raise"), true],
		"a higher tier": [{}, {}, {"levels": {"apply_k8s": "HIGH"}}, {}, false],
		"a new raise at the same level": [{"seen": {"level": "HIGH"}}, {}, {}, _rule("raise"), false],
		"a new warning": [{}, {}, {}, _rule("warn"), true],
		"a new warning, deferred": [{"deferred": true}, {}, {}, _rule("warn"), false],
		"a new warning, late": [{"late": true}, {}, {}, _rule("warn"), false],
		"a seen warning, deferred": [{"deferred": true, "seen": raised}, {}, {}, _rule("warn"), true],
		"four eyes since": [{}, {}, four_eyes, {}, false],
		"other approvers since": [{}, {}, {"approval": [{"approvers": ["sre"]}]}, {}, false],
		"direct, switch off": [{}, direct, {"force_approval": false}, {}, true],
		"direct, switch on since": [{}, direct, {}, {}, false],
	}
	_decide(_running(change, approved), changed, rules).allow == allowed
}

test_without_settings_there_is_no_decision if not _decide(_step, {"access": null}, {})

_step := fixture.create(fixture.deployment({}))

_running(change, approved) := object.union(_step, {
	"changes": [object.union_n([_step.changes[0], {"seen": {"level": "MEDIUM", "findings": []}}, change])],
	"approved": object.union({"direct": false, "proposer": fixture.agent, "approvals": [fixture.reviewer]}, approved),
})

_rule(effect) := {"mine": {effect: {{"index": 0, "title": "Title", "message": "Message.", "remedy": "Remedy."}}}}

_except(fields) := {"exceptions": [object.union(exception, fields)]} if {
	exception := {"rule": "mine", "namespaces": ["shop"], "reason": "Why", "until": "2030-01-02"}
}

_decide(step, changed, rules) := decision if {
	decision := changes.decision with input as step with data.config as fixture.settings(changed) with data.rules as rules
}
