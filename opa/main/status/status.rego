# METADATA
# description: |
#   How `plangate policy build --watch` tells a gateway, through the OPA between them, that an edit was not loaded,
#   and what the gateway needs to know to judge whether this policy suits it.
package main.status

# METADATA
# entrypoint: true
decision := {"problem": data.bundle.problem, "standing": data.bundle.standing}
