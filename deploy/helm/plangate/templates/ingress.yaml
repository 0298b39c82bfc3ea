{{- if .Values.ingress.enabled }}
{{- if not (hasPrefix "https://" .Values.publicUrl) }}
{{- fail "The Ingress carries keys and sessions, so set publicUrl to its https:// address." }}
{{- end }}
{{- /* Named one by one, so that /metrics and the probes, which need no sign-in, stay inside the cluster. */}}
{{- $paths := dict "Exact" (list "/") "Prefix" (list "/mcp" "/login" "/logout" "/plans" "/audit" "/keys" "/static") }}
{{- /* Some controllers refuse a dot in the other two types. */}}
{{- $metadata := "/.well-known/oauth-protected-resource" }}
{{- $_ := set $paths "ImplementationSpecific" (list $metadata (print $metadata "/mcp")) }}
{{- $host := (urlParse .Values.publicUrl).hostname }}
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  {{- include "plangate.metadata" . | nindent 2 }}
  annotations: {{ toJson .Values.ingress.annotations }}
spec:
  {{- with .Values.ingress.className }}
  ingressClassName: {{ . | quote }}
  {{- end }}
  tls:
    - hosts: [{{ $host | quote }}]
      {{- with .Values.ingress.tlsSecret }}
      secretName: {{ . | quote }}
      {{- end }}
  rules:
    - host: {{ $host | quote }}
      http:
        paths:
          {{- range $type, $ofType := $paths }}
          {{- range $ofType }}
          - path: {{ . }}
            pathType: {{ $type }}
            backend:
              service:
                name: {{ include "plangate.name" $ }}
                port: {name: http}
          {{- end }}
          {{- end }}
{{- end }}
