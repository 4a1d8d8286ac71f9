{{- if .Values.dashboards.enabled -}}
{{- $values := .Values.dashboards -}}
{{- $runbooks := include "nodesonde.runbooks" . | toJson -}}
{{- range $path, $_ := .Files.Glob "files/dashboards/*.json" }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ base $path | trimSuffix ".json" | replace "nodesonde-" "nodesonde-dashboard-" }}
  namespace: {{ $values.namespace | default $.Release.Namespace | quote }}
  labels:
    {{- include "nodesonde.textValues" (merge (dict) ($values.labels | default dict) (include "nodesonde.labels" $ | fromYaml)) | nindent 4 }}
  {{- with $values.annotations }}
  annotations:
    {{- include "nodesonde.textValues" . | nindent 4 }}
  {{- end }}
data:
  {{ base $path }}: |
    {{- $.Files.Get $path | trim | replace "\"http://nodesonde-coordinator.nodesonde.svc:9755/runbooks\"" $runbooks | nindent 4 }}
{{- end }}
{{- end }}
