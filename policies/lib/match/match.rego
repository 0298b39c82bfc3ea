# METADATA
# description: How the lists in the settings match names and groups.
package lib.match

# METADATA
# description: |
#   Globs of `*` and `?`. Only "*" itself matches "", the namespace of a cluster-scoped object.
#   The built-in glob.match won't do: it lets `team-*-prod` match `team-prod`.
# scope: document
name(globs, _) if "*" in globs

name(globs, value) if {
	value != ""
	some pattern in globs
	pattern != "*"
	regex.match(concat("", ["^", strings.replace_n(_as_regex, pattern), "$"]), value)
}

_as_regex := {
	"*": ".*", "?": ".", ".": `\.`, "+": `\+`, "|": `\|`, "^": `\^`, "$": `\$`,
	"(": `\(`, ")": `\)`, "[": `\[`, "]": `\]`, "{": `\{`, "}": `\}`, `\`: `\\`,
}

# METADATA
# description: '"*" also matches someone who has no groups.'
# scope: document
group(wanted, _) if "*" in wanted

group(wanted, groups) if {
	some held in groups
	held in wanted
}

# METADATA
# description: Whether an entry of the settings covers a place. A list that it leaves out matches everything.
place(entry, where) if {
	name(object.get(entry, "clusters", ["*"]), where.cluster)
	name(object.get(entry, "namespaces", ["*"]), where.namespace)
}
