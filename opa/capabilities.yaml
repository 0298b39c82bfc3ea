# A bundle may use all of OPA's built-in functions but these. A decision must follow from its input alone, or it
# could not be replayed; and a rule must not be able to send its input anywhere, or to read OPA's token.
without:
  - http.send
  - net.lookup_ip_addr
  - opa.runtime
  - rand.intn
  - uuid.rfc4122
