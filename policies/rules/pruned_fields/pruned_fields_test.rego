package rules.pruned_fields_test

import data.lib.fixture
import data.rules.pruned_fields

test_dropping_a_field_that_is_held_is_raised if {
	_said({"pruned": ["spec.colour"]}) == {"The values that its objects hold in these fields will be lost: spec.colour."}
}

test_only_the_first_few_are_named if {
	[five] := sort(_said({"pruned": ["a", "b", "c", "d", "e"]}))
	endswith(five, ": a, b, c, d, e.")
	[seven] := sort(_said({"pruned": ["a", "b", "c", "d", "e", "f", "g"]}))
	endswith(seven, ": a, b, c, d, e and 2 more.")
}

test_it_says_when_the_objects_could_not_be_looked_up if {
	[message] := sort(_said({"pruned": ["spec.colour"], "unknown": ["widgets"]}))
	startswith(message, "Its objects could not be looked up.")
}

test_a_schema_that_drops_nothing_is_not_raised if _said({"unknown": ["widgets"]}) == set()

_said(facts) := messages if {
	fields := {"spec": {"names": {"plural": "widgets"}}}
	crd := fixture.resource("apiextensions.k8s.io/v1", "CustomResourceDefinition", fields)
	messages := fixture.messages(pruned_fields.raise) with input as fixture.with_facts(fixture.update(crd, crd), facts)
}
