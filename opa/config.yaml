# OPA's configuration, for the gateway's child and for a sidecar alike. Nothing is fetched, reported or logged:
# the gateway's audit trail holds the decisions.
server:
  decoding:
    max_length: 67108864      # a batch is cut at 1 MB, but one change is never split
