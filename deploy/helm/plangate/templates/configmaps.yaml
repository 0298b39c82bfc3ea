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
