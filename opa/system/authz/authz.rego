# METADATA
# description: |
#   Who may use OPA's own API. An open API would let any local process replace the policy, so it takes only
#   decision queries, with the token in OPA's environment. `plangate policy build` puts this into every bundle.
package system.authz

# METADATA
# entrypoint: true
default allow := false

allow if {
	input.method == "POST"
	["v1", "data", "main", _, "decision"] = input.path
	input.identity == opa.runtime().env.PLANGATE_OPA_TOKEN
	input.identity != ""
}

allow if {
	input.method == "GET"
	input.path == ["health"]
}
