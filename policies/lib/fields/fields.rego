# METADATA
# description: Paths to fields, as a diff writes them, such as `spec.template.spec.containers[*].image`.
package lib.fields

import data.lib.match

# METADATA
# description: Whether something has changed, and only at or below these paths. Each of `changed` is a list of keys.
within(changed, paths) if {
	count(changed) > 0
	allowed := [keys(path) | some path in paths]
	every own in changed {
		some globs in allowed
		_leads_to(globs, own)
	}
}

# METADATA
# description: A path's keys, and the names of its lists' items. Each is a glob.
keys(path) := [concat("", array.slice(found, 1, 4)) |
	some found in regex.find_all_string_submatch_n(`\["([^"]+)"\]|\[([^\]"]+)\]|([^.\[\]]+)`, path, -1)
]

_leads_to(globs, own) if {
	every index, pattern in globs {
		match.name([pattern], own[index])
	}
}
