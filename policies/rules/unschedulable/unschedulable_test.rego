package rules.unschedulable_test

import data.lib.fixture
import data.rules.unschedulable

test_it_raises_only_what_runs if {
	facts := {"unplaced": {"cause": "nodeSelector", "pods": 3}}
	message := "No node has the labels of its nodeSelector, so its 3 new pods can't start."
	_found(fixture.with_facts(_update, facts)) == [{message}, set()]
	_found(fixture.with_facts(fixture.create(fixture.deployment({})), facts)) == [set(), {message}]
}

test_a_node_that_strands_its_pods if {
	found := _found(fixture.with_facts(_update, {"stranded": fixture.objects(["StatefulSet db in shop"], 1)}))
	found == [set(), {"No node will take new pods of StatefulSet db in shop (1 pod)."}]
}

test_what_is_unknown_is_taken_at_its_worst if {
	count(_found(fixture.unchecked(_update, "unplaced"))[0]) == 1
	count(_found(fixture.unchecked(_update, "stranded"))[1]) == 1
}

_update := fixture.update(fixture.deployment({}), fixture.deployment({}))

_found(step) := [fixture.messages(raised), fixture.messages(warned)] if {
	raised := unschedulable.raise with input as step
	warned := unschedulable.warn with input as step
}
