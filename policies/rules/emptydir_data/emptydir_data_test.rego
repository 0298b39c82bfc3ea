package rules.emptydir_data_test

import data.lib.fixture
import data.rules.emptydir_data

test_a_pod_that_goes_names_its_emptydirs_in_order[action] if {
	pod := _pod([{"name": "tmp", "emptyDir": {}}, {"name": "cache", "emptyDir": {"medium": "Memory"}}, _claim])
	some action, step in {"evict": fixture.evict(pod), "delete": fixture.delete(pod)}
	_said(step) == {"The data in its emptyDir volumes will be lost: cache, tmp."}
}

test_ephemeral_volumes_have_their_own_sentence if {
	_said(fixture.evict(_pod([_scratch, {"name": "work", "ephemeral": {"volumeClaimTemplate": {}}}]))) == {
		"The data in its emptyDir volumes will be lost: tmp.",
		"The claims of its ephemeral volumes will be deleted, and their data may be lost: work.",
	}
}

test_nothing_else_is_warned_of[name] if {
	some name, step in {
		"a claim": fixture.evict(_pod([_claim])),
		"no volumes": fixture.evict(fixture.resource("v1", "Pod", {})),
		"a pod that stays": fixture.update(_pod([_scratch]), _pod([_scratch])),
		"a namesake": fixture.delete(object.union(_pod([_scratch]), {"apiVersion": "example.com/v1"})),
	}
	_said(step) == set()
}

_scratch := {"name": "tmp", "emptyDir": {}}

_claim := {"name": "data", "persistentVolumeClaim": {"claimName": "data"}}

_pod(volumes) := fixture.resource("v1", "Pod", {"spec": {"volumes": volumes}})

_said(step) := messages if {
	messages := fixture.messages(emptydir_data.warn) with input as step
}
