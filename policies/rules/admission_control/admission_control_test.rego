package rules.admission_control_test

import data.lib.fixture
import data.rules.admission_control

test_adding_or_deleting_is_raised[kind] if {
	some kind, api_version in {
		"MutatingWebhookConfiguration": "admissionregistration.k8s.io/v1",
		"ValidatingAdmissionPolicyBinding": "admissionregistration.k8s.io/v1",
		"ConstraintTemplate": "templates.gatekeeper.sh/v1",
		"ClusterPolicy": "kyverno.io/v1",
	}
	obj := fixture.resource(api_version, kind, {})
	count(admission_control.raise) == 1 with input as fixture.create(obj)
	count(admission_control.raise) == 1 with input as fixture.delete(obj)
	count(admission_control.raise) == 0 with input as fixture.update(obj, obj)
}

test_lowering_pod_security_is_raised if {
	count(admission_control.raise) == 1 with input as fixture.update(_enforcing("restricted"), _enforcing("baseline"))
	count(admission_control.raise) == 1 with input as fixture.update(_enforcing("baseline"), fixture.namespace("shop"))
	count(admission_control.raise) == 0 with input as fixture.update(_enforcing("baseline"), _enforcing("restricted"))
}

_enforcing(level) := fixture.set_at(fixture.namespace("shop"), "/metadata/labels", labels) if {
	labels := {"pod-security.kubernetes.io/enforce": level}
}
