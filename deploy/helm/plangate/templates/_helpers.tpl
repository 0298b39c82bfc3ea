{{- define "plangate.name" -}}
{{ contains "plangate" .Release.Name | ternary .Release.Name (printf "%s-plangate" .Release.Name) | trunc 50 | trimSuffix "-" }}
{{- end }}

{{- define "plangate.selector" -}}
app.kubernetes.io/name: plangate
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{/* The policy knows the gateway's own objects by app.kubernetes.io/name, so no value changes it. */}}
{{- define "plangate.labels" -}}
{{ include "plangate.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{- define "plangate.metadata" -}}
name: {{ include "plangate.name" . }}
namespace: {{ .Release.Namespace | quote }}
labels: {{- include "plangate.labels" . | nindent 2 }}
{{- end }}

{{- define "plangate.container" -}}
image: "{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}"
imagePullPolicy: {{ .Values.image.pullPolicy }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}

{{- define "plangate.policyMounts" -}}
{{- if .Values.policy.volume }}
- {name: policy, mountPath: /etc/plangate/policies, readOnly: true}
{{- else }}
- {name: policy, mountPath: /etc/plangate/policies/config, readOnly: true}
- {name: rules, mountPath: /etc/plangate/policies/rules/own, readOnly: true}
{{- end }}
{{- end }}

{{/* The served clusters, if the values tell. The builder holds the policy to them, and gets no kubeconfig. */}}
{{- define "plangate.clusters" -}}
{{- $known := list "in-cluster" }}
{{- if or .Values.kubeconfigSecret .Values.config.kubeconfig }}{{ $known = list }}{{ end }}
{{- with .Values.config.context }}{{ $known = kindIs "slice" . | ternary . (list) }}{{ end }}
{{- range .Values.extraEnv }}
{{- if has .name (list "KUBECONFIG" "PLANGATE_KUBECONFIG" "PLANGATE_CONTEXT") }}{{ $known = list }}{{ end }}
{{- end }}
{{- toJson $known }}
{{- end }}
