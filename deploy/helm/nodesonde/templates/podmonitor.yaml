{{- if .Values.podMonitor.enabled -}}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: nodesonde
  namespace: {{ quote .Release.Namespace }}
  labels:
    {{- include "nodesonde.textValues" (merge (dict) (.Values.podMonitor.labels | default dict) (include "nodesonde.labels" . | fromYaml)) | nindent 4 }}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: nodesonde}
    matchExpressions:
      - {key: app.kubernetes.io/component, operator: In, values: [agent, host-agent, coordinator]}
  podMetricsEndpoints:
    - port: metrics
      path: /metrics
      {{- with .Values.podMonitor.interval }}
      interval: {{ quote . }}
      {{- end }}
      {{- with .Values.podMonitor.relabelings }}
      relabelings: {{ toJson . }}
      {{- end }}
      {{- with .Values.podMonitor.metricRelabelings }}
      metricRelabelings: {{ toJson . }}
      {{- end }}
{{- end }}
