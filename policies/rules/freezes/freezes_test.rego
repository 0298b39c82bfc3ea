package rules.freezes_test

import data.lib.fixture
import data.rules.freezes

test_a_change_in_a_freeze_is_denied if _found({}) == {"Stocktaking: no changes until Wed 14:00 (Europe/Berlin)."}

test_one_outside_it_is_not if _found({"time_zone": "Asia/Tokyo"}) == set()

test_a_freeze_can_have_a_scope if {
	count(_found({"namespaces": ["shop"]})) == 1
	_found({"clusters": ["prod"]}) == set()
}

test_a_change_that_reaches_into_its_namespace_is_denied if {
	found := _found({"namespaces": ["bank"]})
	found == {"It reaches into namespace bank. Stocktaking: no changes until Wed 14:00 (Europe/Berlin)."}
	_found({"namespaces": ["vault"]}) == set()
}

_found(fields) := fixture.messages(found) if {
	freeze := {"reason": "Stocktaking", "from": "Wed 13:00", "until": "Wed 14:00", "time_zone": "Europe/Berlin"}
	found := freezes.deny with input as fixture.with_facts(fixture.create(fixture.deployment({})), {"reaches": ["bank"]})
		with data.config as {"freezes": [object.union(freeze, fields)]}
}
