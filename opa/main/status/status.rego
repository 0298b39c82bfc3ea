# METADATA
# description: |
#   How `plangate policy build --watch` tells a gateway, through the OPA between them, that an edit was not loaded.
package main.status

# METADATA
# entrypoint: true
decision := {"problem": data.bundle.problem}
