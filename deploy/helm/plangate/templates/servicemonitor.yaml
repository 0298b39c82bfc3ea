{{- if .Values.serviceMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ include "plangate.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- merge (include "plangate.labels" . | fromYaml) .Values.serviceMonitor.labels | toYaml | nindent 4 }}
spec:
  # The alert rules expect job="plangate".
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels: {{- include "plangate.selector" . | nindent 6 }}
  endpoints:
    - {port: http, path: /metrics, interval: {{ .Values.serviceMonitor.interval | quote }}}
{{- end }}
