# METADATA
# title: API removed
# description: >-
#   A CustomResourceDefinition stops serving a version, or an APIService is deleted or comes to lead elsewhere.
# custom:
#   remedy: Move its clients to another version first.
package rules.removed_api

import data.lib.finding

raise contains finding.saying(rego.metadata.chain(), change, message) if {
	some change in input.changes
	[change.action, change.target.group] == ["update", "apiextensions.k8s.io"]
	some version in (_served(change.before) - _served(change.after))
	message := sprintf("Clients of %s/%s will fail.", [change.before.spec.group, version])
}

raise contains finding.saying(rego.metadata.chain(), change, message) if {
	some change in input.changes
	change.target.group == "apiregistration.k8s.io"
	message := sprintf("%s/%s %s.", [change.before.spec.group, change.before.spec.version, _fate(change)])
}

_served(definition) := {version.name | some version in definition.spec.versions; version.served == true}

_fate(change) := "will no longer be served, and its clients will fail" if {
	change.action == "delete"
} else := "will be answered by another server" if {
	object.get(change.before.spec, "service", null) != object.get(change.after.spec, "service", null)
}
