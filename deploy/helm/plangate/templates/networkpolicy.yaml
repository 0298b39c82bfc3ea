{{- if .Values.networkPolicy.enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "plangate.metadata" . | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "plangate.selector" . | nindent 6 }}
  policyTypes: [Ingress, Egress]
  ingress:
    - from: {{ toJson .Values.networkPolicy.from }}
      ports: [{port: 8765, protocol: TCP}]
  egress:
    - ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
    {{- /* A rule with no ports would open them all. */}}
    {{- with .Values.networkPolicy.egressPorts }}
    - to: {{ toJson $.Values.networkPolicy.egressTo }}
      ports:
        {{- range . }}
        - {port: {{ . }}, protocol: TCP}
        {{- end }}
    {{- end }}
{{- end }}
