# METADATA
# description: Which tools does this caller see?
# schemas:
#   - input: schema.tools
package main.tools

import data.access
import data.lib.settings
import data.risk

# METADATA
# entrypoint: true
decision := {
	"allow": true,
	"code": "POLICY_DENIED",
	"reasons": [],
	"visible": {tool | some tool, kind in input.tools; _visible(tool, kind)},
	"whitelist": {tool: risk.tier(tool) | some tool in risk.whitelist; input.tools[tool] == "write"},
} if {
	settings.loaded
}

_visible("list_clusters", "read")

_visible(_, "read") if "read" in access.permissions

_visible(_, "plan") if {
	"propose" in access.permissions
	settings.force_approval
}

_visible(tool, "write") if {
	"propose" in access.permissions
	not settings.force_approval
	tool in risk.whitelist
}
