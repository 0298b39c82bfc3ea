# METADATA
# description: |
#   The plans that the gateway starts by itself, with no token: one that is scheduled, and the automatic undo of one
#   that has failed.
# schemas:
#   - input: schema.plan
package approval.terms

import data.approval.life
import data.approval.review
import data.lib.settings
import data.token

# METADATA
# description: Why this plan can't be proposed on its terms, as a code and a reason; undefined if it can.
proposal_fault := ["INVALID_ARGUMENT", sprintf(_past, [input.plan.window.not_after, _second(life.now)])] if {
	life.window.end <= life.now
} else := ["POLICY_DENIED", sprintf(_too_far, [_second(_horizon)])] if {
	true in {life.window.start > _horizon, life.window.end > (_horizon + life.usual_window)}
} else := ["POLICY_DENIED", _no_key] if {
	life.scheduled
	not input.proposer_stored
} else := _cover_fault

# METADATA
# description: Why the gateway may not start this APPROVED plan now; undefined if it may.
start_fault := ["POLICY_DENIED", "This plan is not scheduled. It runs by its token."] if {
	not life.self_starting
} else := ["PLAN_STATE", sprintf("Its window opens at %s.", [input.plan.window.not_before])] if {
	life.now < life.window.start
} else := ["POLICY_DENIED", "The key or the user that proposed it no longer works."] if {
	life.scheduled
	not input.proposer_stored
} else := _lacking if {
	not review.satisfied_by(input.plan.approvals)
} else := ["TOKEN_INVALID", token.altered] if {
	not token.steps_as_approved
} else := _cover_fault

_cover_fault := ["POLICY_DENIED", "Only a plan that has just failed, with an approved undo, undoes itself."] if {
	life.covered
	not _covers
} else := _lacking if {
	life.covered
	not review.satisfied_by(input.plan.approvals)
}

_covers if {
	input.cover.on_failure == "undo"
	input.cover.status == "APPLYING"
	input.cover.failed
	not input.cover.stop_requested
}

_horizon := life.now + settings.lifetime_ns("schedule")

_second(ns) := time.format([ns, "UTC", "RFC3339"])

_lacking := ["POLICY_DENIED", "The approvals that were given are no longer those that the policy asks for."]

_past := "The window ended at %s, and it is now %s. Give `notBefore` and `notAfter` in the future."

_too_far := "A window may start no later than %s, and end an hour after that (`lifetimes.schedule`). Move it up."

_no_key := concat(" ", [
	"An agent with only an issuer's token can't schedule, since its rights can't be looked up when the plan starts.",
	"Use a key from the page Keys, or leave the window out.",
])
