{{- $settings := include "nodesonde.settings" . | fromJson -}}
{{- $components := dict "agent" .Values.agent -}}
{{- if .Values.hostAgent.enabled -}}
  {{- $_ := set $components "host-agent" (set (deepCopy .Values.agent) "resources" .Values.hostAgent.resources) -}}
{{- end -}}
apiVersion: v1
kind: Service
metadata:
  {{- include "nodesonde.metadata" (list . "nodesonde-agent") | nindent 2 }}
spec:
  clusterIP: None
  ipFamilyPolicy: PreferDualStack
  selector:
    {{- include "nodesonde.selector" "agent" | nindent 4 }}
  ports:
    - {name: peer, port: {{ $settings.peerPort }}, targetPort: peer, protocol: TCP}
{{- range $component, $values := $components }}
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  {{- include "nodesonde.metadata" (list $ (print "nodesonde-" $component)) | nindent 2 }}
    app.kubernetes.io/component: {{ $component }}
spec:
  selector:
    matchLabels:
      {{- include "nodesonde.selector" $component | nindent 6 }}
  updateStrategy:
    {{- if eq $values.updateStrategy.type "OnDelete" }}
    type: OnDelete
    {{- else }}
    {{- toYaml $values.updateStrategy | nindent 4 }}
    {{- end }}
  template:
    {{- include "nodesonde.pod" (dict "root" $ "component" $component "values" $values) | nindent 4 }}
{{- end }}
