package rules.anonymous_access_test

import data.lib.fixture
import data.rules.anonymous_access

test_a_binding_for_anyone[version] if {
	some version, fields in {
		"rbac.authorization.k8s.io/v1": {"subjects": [{"kind": "Group", "name": "system:unauthenticated"}]},
		"authorization.openshift.io/v1": {"groupNames": ["system:unauthenticated"]},
	}
	binding := fixture.resource(version, "RoleBinding", object.union(fields, {"roleRef": {"name": "view"}}))
	found := _found(fixture.create(binding))
	found == {"Anyone who can reach the API server gets the role view, as system:unauthenticated."}
	_found(fixture.update(binding, binding)) == set()
}

test_a_role_that_anyone_has if {
	grant := object.union(fixture.right("cluster", "", "pods", ["get"]), {"anonymous": true})
	role := fixture.create(fixture.resource("rbac.authorization.k8s.io/v1", "ClusterRole", {}))
	count(_found(fixture.with_facts(role, {"grants": [grant]}))) == 1
}

_found(step) := fixture.messages(found) if found := anonymous_access.raise with input as step
