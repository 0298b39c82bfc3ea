apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "plangate.metadata" . | nindent 2 }}
  annotations: {{ toJson .Values.serviceAccount.annotations }}
automountServiceAccountToken: false
