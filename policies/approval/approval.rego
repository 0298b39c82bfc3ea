# METADATA
# description: Who must approve a change, and whether they have.
package approval

import data.access
import data.lib.match

# METADATA
# description: That of the first entry that matches. Undefined if none does, and then the change is refused.
requirement(place, level) := _requirement([entry | some entry in _entries(level); match.place(entry, place)][0])

# METADATA
# description: For a plan that has found nothing to change, and so has no place. The last entry is the widest.
fallback(level) := _requirement(array.reverse(_entries(level))[0])

_entries(level) := [entry |
	some entry in data.config.approval
	level in object.get(entry, "levels", [level])
]

_requirement(entry) := {
	"approvers": sort(entry.approvers),
	"count": object.get(entry, "count", 1),
	"owner_may_approve": object.get(entry, "owner_may_approve", true),
}

approver(needed, person) if {
	person.kind == "person"
	match.group(needed.approvers, person.groups)
}

counts(needed, person, proposer) if {
	approver(needed, person)
	true in {needed.owner_may_approve == true, person.owner != proposer.owner}
}

missing(needed, people, proposer) := max({0, needed.count - count(given)}) if {
	given := {person.id | some person in people; counts(needed, person, proposer)}
}

unmatched(place, level) := sprintf(
	"No approval entry of the policy covers a %s change to %s of cluster %q. Ask an operator to add one.",
	[level, access.area(place.namespace), place.cluster],
)
