package main.tools_test

import data.lib.fixture
import data.main.tools

test_write_tools_are_hidden_behind_plans if _decide({}).visible == {"list_clusters", "get_k8s", "create_plan"}

test_with_the_switch_off_plans_are_hidden if {
	_decide({"force_approval": false}).visible == {"list_clusters", "get_k8s", "apply_k8s", "scale_workload"}
}

test_only_the_boolean_turns_the_switch_off[sprintf("%v", [value])] if {
	some value in ["false", "no", 0, null]
	not "apply_k8s" in _decide({"force_approval": value}).visible
}

test_the_whitelist_and_the_tiers_are_settings if {
	_decide({}).whitelist == {"apply_k8s": "MEDIUM", "scale_workload": "LOW"}
	narrow := _decide({"force_approval": false, "whitelist": ["apply_k8s"], "levels": {"apply_k8s": "HIGH"}})
	narrow.whitelist == {"apply_k8s": "HIGH"}
	not "scale_workload" in narrow.visible
}

test_a_tool_with_no_tier_is_medium if _decide({"whitelist": ["new_tool"]}).whitelist == {"new_tool": "MEDIUM"}

test_tools_follow_the_grants if {
	_decide({"access": [fixture.grant(["*"], ["*"], ["*"], ["read"])]}).visible == {"list_clusters", "get_k8s"}
	_decide({"access": []}).visible == {"list_clusters"}
}

test_without_settings_there_is_no_decision if not _decide({"access": null})

_decide(changed) := decision if {
	kinds := {
		"list_clusters": "read", "get_k8s": "read", "create_plan": "plan",
		"apply_k8s": "write", "scale_workload": "write", "new_tool": "write",
	}
	decision := tools.decision with input as {"caller": fixture.agent, "tools": kinds}
		with data.config as fixture.settings(changed)
}
