package main_test

import data.lib.fixture
import data.main

test_each_effect_reaches_conftest if {
	rules := {effect: {effect: {_finding}} | some effect in ["warn", "raise", "deny"]}
	[denied, warned] := [main.deny, main.warn] with input as fixture.deployment({})
		with data.config as fixture.settings({})
		with data.rules as rules
	denied == {"Deployment shop/web: Title (rule deny). Message. Remedy."}
	warned == {
		"Deployment shop/web: Title (rule warn). Message. Remedy.",
		"Raised to HIGH: Deployment shop/web: Title (rule raise). Message. Remedy.",
	}
}

test_the_items_of_a_list_are_judged if {
	found := main.found with input as {"kind": "List", "items": [fixture.namespace("shop")]}
		with data.config as fixture.settings({})
		with data.rules as {"mine": {"deny": {_finding}}}
	found == {["deny", "Namespace shop: Title (rule mine). Message. Remedy."]}
}

test_without_settings_it_fails if {
	count(main.deny) == 1 with input as fixture.deployment({}) with data.config as {} with data.rules as {}
}

_finding := {"index": 0, "title": "Title", "message": "Message.", "remedy": "Remedy."}
