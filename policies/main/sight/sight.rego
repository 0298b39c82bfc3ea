# METADATA
# description: Which plans and audit entries does this person see?
# schemas:
#   - input: schema.sight
package main.sight

import data.access
import data.lib.match
import data.lib.settings

# METADATA
# entrypoint: true
decision := object.union(_sight, {"code": "POLICY_DENIED", "masks": data.redaction}) if settings.loaded

default _sight := {
	"allow": false,
	"reasons": ["The pages are for people. An agent sees its own plans with list_plans."],
	"everything": false,
	"places": [],
	"owner": "",
	"admin": false,
}

_sight := {
	"allow": true,
	"reasons": [],
	"everything": _everything,
	"places": [[place.cluster, place.namespace] | not _everything; some place in input.places; access.sees(place)],
	"owner": input.caller.owner,
	"admin": _admin,
} if {
	input.caller.kind == "person"
}

default _everything := false

_everything if access.sees_everything

default _admin := false

_admin if match.group(data.config.admins, input.caller.groups)
