package main.sight_test

import data.lib.fixture
import data.main.sight

test_a_grant_on_everything_shows_everything if _decide(fixture.reviewer, {}).everything

test_a_narrow_grant_shows_its_places if {
	decision := _decide(fixture.reviewer, {"access": [fixture.grant(["approvers"], ["prod"], ["sh*"], ["read"])]})
	[decision.everything, decision.places, decision.owner] == [false, [["prod", "shop"]], "reviewer"]
}

test_admins_are_named_by_group if {
	_decide(fixture.person("sre", ["admins"]), {}).admin
	_decide(fixture.reviewer, {}).admin == false
}

test_an_agent_sees_nothing if {
	decision := _decide(object.union(fixture.agent, {"groups": ["admins"]}), {})
	[decision.allow, decision.everything, decision.admin, decision.places] == [false, false, false, []]
}

_decide(caller, changed) := decision if {
	places := [{"cluster": cluster, "namespace": namespace} |
		some cluster in ["prod", "dev"]
		some namespace in ["shop", "vault", ""]
	]
	decision := sight.decision with input as {"caller": caller, "places": places}
		with data.config as fixture.settings(changed)
}
