apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "plangate.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  # With the database down no replica is ready, and that must not hold up a node's drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "plangate.selector" . | nindent 6 }}
