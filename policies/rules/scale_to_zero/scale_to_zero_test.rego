package rules.scale_to_zero_test

import data.lib.fixture
import data.rules.scale_to_zero

test_stopping_a_workload_is_raised if {
	count(scale_to_zero.raise) == 1 with input as fixture.update(_scaled(2), _scaled(0))
}

test_so_is_stopping_one_that_named_no_replicas if {
	unset := json.remove(_scaled(0), ["/spec/replicas"])
	count(scale_to_zero.raise) == 1 with input as fixture.update(unset, _scaled(0))
}

test_scaling_down_is_not if {
	count(scale_to_zero.raise) == 0 with input as fixture.update(_scaled(2), _scaled(1))
}

test_a_workload_that_was_stopped_is_not if {
	count(scale_to_zero.raise) == 0 with input as fixture.update(_scaled(0), _scaled(0))
	count(scale_to_zero.raise) == 0 with input as fixture.create(_scaled(0))
}

_scaled(replicas) := fixture.deployment({"spec": {"replicas": replicas}})
