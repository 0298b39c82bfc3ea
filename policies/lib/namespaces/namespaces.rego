# METADATA
# description: The namespace that a change is in, and those that it reaches into.
package lib.namespaces

import data.lib.match

# METADATA
# description: Whether the change's namespace has a label. It holds too if the labels could not be looked up.
# scope: document
labelled(change, key, value) if change.facts.namespace_labels[key] == value

labelled(change, _, _) if change.facts.unchecked.namespace_labels

# METADATA
# description: How a cluster-wide change reaches into those of `globs`, as a clause for each.
reached(change, globs) := {sprintf("It reaches into namespace %s", [name]) |
	some name in change.facts.reaches
	match.name(globs, name)
} | {sprintf("It may reach into %s, since %s could not be looked up", [concat(" or ", globs), concat(", ", what)]) |
	what := change.facts.unchecked.reaches
	count(globs) > 0
}
