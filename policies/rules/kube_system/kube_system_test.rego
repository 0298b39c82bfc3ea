package rules.kube_system_test

import data.lib.fixture
import data.rules.kube_system

test_a_change_there_is_raised if {
	obj := fixture.deployment({"metadata": {"namespace": "kube-system"}})
	count(kube_system.raise) == 1 with input as fixture.create(obj)
	count(kube_system.raise) == 1 with input as fixture.delete(fixture.namespace("kube-system"))
}

test_a_change_elsewhere_is_not if {
	count(kube_system.raise) == 0 with input as fixture.create(fixture.deployment({}))
}
