package rules.removed_api_test

import data.lib.fixture
import data.rules.removed_api

test_a_version_that_is_no_longer_served if {
	_found(fixture.update(_definition(true), _definition(false))) == {"Clients of example.com/v1 will fail."}
	_found(fixture.update(_definition(false), _definition(true))) == set()
}

test_an_api_service_that_goes_or_moves if {
	_found(fixture.delete(_api("a"))) == {"example.com/v1 will no longer be served, and its clients will fail."}
	_found(fixture.update(_api("a"), _api("b"))) == {"example.com/v1 will be answered by another server."}
	_found(fixture.create(_api("a"))) == set()
}

_definition(served) := fixture.resource("apiextensions.k8s.io/v1", "CustomResourceDefinition", {"spec": spec}) if {
	spec := {"group": "example.com", "versions": [{"name": "v1", "served": served}]}
}

_api(service) := fixture.resource("apiregistration.k8s.io/v1", "APIService", {"spec": spec}) if {
	spec := {"group": "example.com", "version": "v1", "service": {"name": service}}
}

_found(step) := fixture.messages(found) if found := removed_api.raise with input as step
