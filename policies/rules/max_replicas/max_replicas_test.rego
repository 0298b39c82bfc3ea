package rules.max_replicas_test

import data.lib.fixture
import data.rules.max_replicas

test_rising_above_the_ceiling_is_denied if {
	_denied(fixture.update(_scaled(2), _scaled(11)))
	_denied(fixture.create(_scaled(11)))
	_denied(fixture.create(fixture.resource("autoscaling/v2", "HorizontalPodAutoscaler", {"spec": {"maxReplicas": 11}})))
}

test_the_ceiling_itself_is_allowed if not _denied(fixture.update(_scaled(2), _scaled(10)))

test_a_workload_above_it_may_stay_or_shrink if {
	not _denied(fixture.update(_scaled(20), _scaled(20)))
	not _denied(fixture.update(_scaled(20), _scaled(15)))
}

test_there_is_no_ceiling_until_it_is_set if {
	count(max_replicas.deny) == 0 with input as fixture.create(_scaled(1000)) with data.config as {}
}

_scaled(replicas) := fixture.deployment({"spec": {"replicas": replicas}})

_denied(step) if count(max_replicas.deny) == 1 with input as step with data.config as {"max_replicas": 10}
