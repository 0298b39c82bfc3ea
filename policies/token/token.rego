# METADATA
# description: |
#   What an approval binds. The gateway recomputes the token from the plan, its proposer, the approved digest and
#   the time of approval, and passes only hashes.
# schemas:
#   - input: schema.plan
package token

import data.approval.life

# METADATA
# description: Why the presented token does not start this plan; undefined if it does.
fault := "This token is not valid for this plan and this agent. Check planId and approvalToken." if {
	not life.is_proposer
} else := none if {
	life.self_starting
} else := "This plan is not approved yet. Finalize it, give a person its reviewUrl, and wait for the token." if {
	life.status in {"CREATED", "PENDING"}
} else := "This plan has expired, and any token with it. Propose it again." if {
	life.status == "EXPIRED"
} else := sprintf("This plan is %s, so no token works for it. Propose a new plan.", [life.status]) if {
	life.status in {"REJECTED", "CANCELED"}
} else := sprintf("The token is spent: this plan is %s. get_plan_approve_status has the result.", [life.status]) if {
	life.status != "APPROVED"
} else := "This token is not valid for this plan. Pass the approvalToken that get_plan_approve_status returns." if {
	not _genuine
} else := altered if {
	not steps_as_approved
}

none := "The gateway starts this plan by itself, so it has no token. Wait for its end, or cancel it."

altered := "The plan's steps are not those that were approved. Propose it again."

_genuine if {
	input.token_hash != ""
	input.token_hash == input.issued_hash
}

steps_as_approved if {
	input.digest != ""
	input.digest == input.plan.approved_digest
}
