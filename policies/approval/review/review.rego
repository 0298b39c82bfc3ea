# METADATA
# description: A plan's level, the approvals that it needs, and whether the caller may give one.
# schemas:
#   - input: schema.plan
package approval.review

import data.approval # regal ignore:pointless-import
import data.approval.life
import data.risk
import data.token

included := [step | some step in input.plan.steps; not step.skipped]

step_level(step) := risk.tier(step.tool) if count(step.reach) == 0

step_level(step) := risk.highest({reach.level | some reach in step.reach}) if count(step.reach) > 0

level := risk.highest({step_level(step) | some step in included})

default confirm := false

confirm if level == "HIGH"

_reaches contains reach if {
	some step in included
	some reach in step.reach
}

# A scheduled plan is judged for when it will run.
_asked := {
	"groups": input.plan.proposer.groups,
	"now": time.format(max({life.now} | {start | start := life.window.start})),
}

requirements contains approval.requirement(reach, _asked) if some reach in _reaches

requirements contains approval.fallback(level, _asked) if {
	count(included) > 0
	count(_reaches) == 0
}

unmatched contains approval.unmatched(reach) if {
	some reach in _reaches
	not approval.requirement(reach, _asked)
}

unmatched contains sprintf("No approval entry of the policy covers a %s plan. Ask an operator for one.", [level]) if {
	count(included) > 0
	count(_reaches) == 0
	not approval.fallback(level, _asked)
}

satisfied_by(people) if {
	count(requirements) > 0
	every needed in requirements {
		approval.missing(needed, people, input.plan.proposer) == 0
	}
}

is_approver if {
	life.visible
	some needed in requirements
	approval.approver(needed, input.caller)
}

has_approved if {
	input.caller.kind == "person"
	some person in input.plan.approvals
	person.id == input.caller.id
}

not_approver := sprintf("Only a signed-in person in one of these groups may do that: %s.", [concat(", ", groups)]) if {
	groups := {group | some needed in requirements; some group in needed.approvers}
}

# METADATA
# description: Why the caller can't approve this PENDING plan, as a code and a reason; undefined if they can.
fault := ["INVALID_ARGUMENT", "Include at least one step, or reject the plan."] if {
	count(included) == 0
} else := ["POLICY_DENIED", not_approver] if {
	not is_approver
} else := ["POLICY_DENIED", "This plan is yours or your agent's, so someone else must approve it."] if {
	not _counts
} else := ["PLAN_STATE", "You have approved this plan already. It waits for someone else."] if {
	has_approved
} else := ["PLAN_STATE", "The plan is not the one that you were shown. Reload the page and review it again."] if {
	not _saw_this_plan
} else := ["PLAN_STATE", "The first approval fixed which steps are included. Approve those, or reject the plan."] if {
	count(input.plan.approvals) > 0
	not token.steps_as_approved
} else := ["INVALID_ARGUMENT", "This plan is HIGH: tick the confirmation to approve it."] if {
	confirm
	not input.confirmed
}

_counts if {
	some needed in requirements
	approval.counts(needed, input.caller, input.plan.proposer)
}

_saw_this_plan if {
	input.seen_digest != ""
	input.seen_digest == input.issued_hash
}
