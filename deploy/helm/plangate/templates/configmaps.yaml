{{- /* The settings that are given, in any of their spellings. */}}
{{- $given := dict }}
{{- range $key, $value := .Values.config }}
{{- $_ := set $given (regexReplaceAll "[-_]" (lower $key) "") $value }}
{{- end }}
{{- range .Values.extraEnv }}
{{- $_ := set $given (regexReplaceAll "^plangate_|_" (lower .name) "") true }}
{{- end }}
{{- if and $given.oidcissuer (not $given.oidcallowedgroups) }}
{{- fail "Single sign-on needs config.oidc-allowed-groups: list the issuer's groups that may come in, or * for everyone there." }}
{{- end }}
{{- $rules := dict }}
{{- range $name, $text := .Values.policy.rules }}
{{- $_ := set $rules (printf "%s.rego" (trimSuffix ".rego" $name)) $text }}
{{- end }}
{{- $maps := dict "config" (dict "config.yaml" (toYaml .Values.config)) }}
{{- if not .Values.policy.volume }}
{{- $_ := set $maps "policy" (dict "data.yaml" (toYaml .Values.policy.settings)) }}
{{- $_ := set $maps "rules" $rules }}
{{- else if $rules }}
{{- fail "policy.volume replaces the whole policy, so policy.rules would never be loaded. Put those rules in the volume." }}
{{- end }}
{{- range $suffix, $data := $maps }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "plangate.name" $ }}-{{ $suffix }}
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- include "plangate.labels" $ | nindent 4 }}
data: {{- toYaml $data | nindent 2 }}
{{- end }}
