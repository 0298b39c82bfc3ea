apiVersion: v1
kind: Service
metadata: {{- include "plangate.metadata" . | nindent 2 }}
spec:
  selector: {{- include "plangate.selector" . | nindent 4 }}
  ports:
    - {name: http, port: 8765, targetPort: http}
