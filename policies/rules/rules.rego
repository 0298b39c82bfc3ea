# METADATA
# description: |
#   Each folder here holds one rule, found by its path. A rule reads `input.changes` and puts findings into
#   `warn`, `raise` or `deny`. Rules only tighten, so adding one can never open anything.
# scope: subpackages
# schemas:
#   - input: schema.changes
package rules
