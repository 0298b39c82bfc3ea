# METADATA
# description: |
#   May this caller call this tool on what its arguments name, and within which scope?
#   Every read waits for this answer, so each expression here is paid for on every call.
# schemas:
#   - input: schema.call
package main.call

import data.access
import data.lib.installation
import data.lib.match
import data.lib.settings
import data.risk
import data.risk.waivers

# METADATA
# entrypoint: true
decision := {
	"allow": _refusal == _none,
	"code": _refusal[0],
	"reasons": _refusal[1],
	"level": _level,
	"scope": {
		"clusters": _clusters,
		"read": _areas.read,
		"propose": _areas.propose,
		"reveal": _areas.reveal_secrets,
		"closed": _closed,
		"aggregates": settings.aggregates,
	},
	"masks": data.redaction,
} if {
	settings.loaded
}

_none := ["POLICY_DENIED", []]

_level := "LOW" if {
	input.kind in {"read", "plan"}
} else := risk.tier(input.tool)

_clusters contains id if {
	some grant in access.grants
	some id in input.clusters
	match.name(grant.clusters, id)
}

_here := [grant | some grant in access.grants; match.name(grant.clusters, input.aim.cluster)]

_areas[permission] := {"namespaces": globs, "cluster_objects": "*" in globs} if {
	some permission in ["read", "propose", "reveal_secrets"]
	globs := {pattern | some grant in _here; permission in grant.allow; some pattern in grant.namespaces}
}

_closed contains pattern if {
	data.config.protected_namespaces
	not waivers.note("protected_namespaces", object.union(input.aim, {"kind": ""}), input)
	some pattern in data.config.protected_namespaces
}

_closed contains pattern if some pattern in installation.namespaces(input.aim.cluster, input.gateway)

_refusal := ["INVALID_ARGUMENT", [sprintf("There is no tool %q. See tools/list.", [input.tool])]] if {
	not input.kind in {"read", "write", "plan"}
} else := ["POLICY_DENIED", [risk.off_whitelist(input.tool)]] if {
	true in {input.kind == "write", input.in_plan}
	not _whitelisted
} else := ["APPROVAL_REQUIRED", [sprintf(_needs_plan, [input.tool])]] if {
	input.kind == "write"
	not input.in_plan
	settings.force_approval
} else := ["POLICY_DENIED", ["Plans are off, because force_approval is. Call the write tool directly."]] if {
	true in {input.kind == "plan", input.in_plan}
	input.caller.kind != "person"
	not settings.force_approval
} else := ["POLICY_DENIED", ["No grant lets you propose changes. Ask an operator for one."]] if {
	input.kind == "plan"
	not "propose" in access.permissions
} else := _none if {
	input.aim.cluster == ""
} else := ["NOT_FOUND", [sprintf(_no_cluster, [input.aim.cluster, json.marshal(_clusters)])]] if {
	not input.aim.cluster in _clusters
} else := _none if {
	_covered
} else := ["POLICY_DENIED", [access.refusal(_needs[input.kind], input.aim)]]

_needs_plan := "%s changes the cluster, so a person must approve it. Propose it as a step of create_plan."

_no_cluster := "There is no cluster %q that you may use. Pass one of these as clusterId: %s."

_needs := {"read": "read", "write": "propose", "plan": "propose"}

_whitelisted if {
	input.kind == "write"
	input.tool in risk.whitelist
}

_covered if match.name(_areas[_needs[input.kind]].namespaces, input.aim.namespace)

# With no namespace named, the gateway keeps the call to the area.
_covered if {
	input.aim.namespace == ""
	count(_areas[_needs[input.kind]].namespaces) > 0
}

# Its answer is what the scope allows, so it may ask about anywhere.
_covered if input.tool == "check_permission"
