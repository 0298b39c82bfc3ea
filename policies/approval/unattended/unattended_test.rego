package approval.unattended_test

import data.lib.fixture
import data.main.changes

test_what_an_automatic_undo_leaves_to_a_person[name] if {
	lossy := {"irreversible": "Gone.", "partly_reversible": true}
	destroys := "Taking it back could not be undone in turn. Gone."
	some name, [step, changed, expected] in {
		"a plain update": [_update, {}, ""],
		"a plain delete": [_delete, {}, ""],
		"at the proposal, whatever its level": [_privileged, {"unattended": {"shown": []}}, ""],
		"the original is not undone in full": [_update, {"unattended": {"lost": "It has run."}}, "It has run."],
		"it can't be undone itself": [_delete, {"facts": {"irreversible": "Gone."}}, destroys],
		"a stuck pod": [_stuck, {"facts": {"irreversible": "Gone."}, "unattended": {"others_stay": true}}, ""],
		"it takes only its pods": [_delete, {"facts": object.union(lossy, {"dependents": {"Pod": 2}})}, ""],
		"it takes a Secret": [_delete, {"facts": object.union(lossy, {"dependents": {"Secret": 1}})}, destroys],
		"a finalizer": [_delete, {"facts": lossy, "before": {"metadata": {"finalizers": ["example.com/db"]}}}, destroys],
		"others' edits": [_update, {"unattended": {"edited": true}}, "Others have edited it since."],
		"an update beside what stays": [_update, {"unattended": {"others_stay": true}}, ""],
		"a delete beside what stays": [_delete, {"unattended": {"others_stay": true}}, "Something else"],
		"a higher level": [_update, {"unattended": {"shown": [{"level": "LOW", "findings": []}]}}, "It is now MEDIUM"],
		"a new finding": [_privileged, {"unattended": {"shown": [_high([])]}}, "The approver was not shown this"],
		"a finding that was shown": [_privileged, {"unattended": {"shown": [_high([]), _high([_raised])]}}, ""],
	}
	why := object.get(_decide(step, changed, {}).verdicts[0], "needs_person", "")
	startswith(why, expected)
	{why == "", expected == ""} in {{true}, {false}}
}

test_a_change_that_has_come_to_need_a_person_does_not_run if {
	approved := {"approved": {"direct": false, "proposer": fixture.agent, "approvals": [fixture.reviewer]}}
	_decide(_update, {}, approved).allow
	_decide(_update, {"unattended": {"edited": true}}, {}).allow
	refused := _decide(_update, {"unattended": {"edited": true}}, approved)
	refused.reasons == {"ConfigMap web now waits for a person. Others have edited it since."}
}

_map := fixture.resource("v1", "ConfigMap", {})

_update := fixture.update(_map, object.union(_map, {"data": {"mode": "old"}}))

_delete := fixture.delete(_map)

_stuck := fixture.delete(fixture.resource("v1", "Pod", {"metadata": {"ownerReferences": [{"kind": "StatefulSet"}]}}))

_privileged := fixture.update(fixture.running({}), fixture.running({"securityContext": {"privileged": true}}))

_raised := {"rule": "privileged_pod", "effect": "raise"}

_high(findings) := {"level": "HIGH", "findings": findings}

_decide(step, changed, asked) := decision if {
	usual := {"shown": [{"level": "MEDIUM", "findings": []}], "lost": "", "edited": false, "others_stay": false}
	change := object.union_n([step.changes[0], {"unattended": usual}, changed])
	decision := changes.decision with input as object.union_n([step, {"changes": [change]}, asked])
		with data.config as fixture.settings({})
}
