# METADATA
# description: Exceptions and warn-only mode. They soften rules, and never touch access or approval.
package risk.waivers

import data.lib.clock
import data.lib.match

# METADATA
# description: No setting softens these rules.
firm := {"own_installation"}

# METADATA
# description: |
#   Why a rule is softened for a target; undefined if it is not. `context` has `now`, `tool` and `caller`.
note(rule, target, context) := _note(rule, target, context) if not rule in firm

exceptions(rule, target, context) := {exception |
	some exception in data.config.exceptions
	exception.rule == rule
	_covers(exception, target, context)
}

_note(rule, target, context) := sprintf("Excepted until %s: %s", [exception.until, exception.reason]) if {
	exception := min(exceptions(rule, target, context))
} else := "This rule is being tried in warn-only mode." if {
	rule in data.config.warn_only
}

_covers(exception, target, context) if {
	not clock.passed(exception.until, context.now)
	match.place(exception, target)
	match.name(object.get(exception, "kinds", ["*"]), target.kind)
	match.name(object.get(exception, "names", ["*"]), target.name)
	match.name(object.get(exception, "tools", ["*"]), context.tool)
	match.group(object.get(exception, "groups", ["*"]), context.caller.groups)
}
