{{- if .Values.admissionPolicy.enabled -}}
{{- if semverCompare "<1.30.0-0" .Capabilities.KubeVersion.Version -}}
  {{- fail (printf "The policy that holds nodesonde to dry runs needs Kubernetes 1.30, and this is %s. Set admissionPolicy.enabled=false to install without it: nodesonde's accounts could then create real pods in its own and each listed namespace. See docs/rights.md." .Capabilities.KubeVersion.Version) -}}
{{- end -}}
{{- $home := .Release.Namespace -}}
{{- $agent := printf "system:serviceaccount:%s:nodesonde-agent" $home -}}
{{- $coordinator := printf "system:serviceaccount:%s:nodesonde-coordinator" $home -}}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  {{- include "nodesonde.sharedMetadata" (list . "nodesonde-dry-runs") | nindent 2 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods, configmaps]}
  matchConditions:
    - name: from-nodesonde
      expression: request.userInfo.username in ['{{ $agent }}', '{{ $coordinator }}']
  validations:
    - expression: >-
        (has(request.dryRun) && request.dryRun) ||
        (request.userInfo.username == '{{ $coordinator }}' &&
        request.resource.resource == 'pods' && request.namespace == '{{ $home }}')
      reason: Forbidden
      message: nodesonde may make only dry runs, apart from the coordinator's pods in its own namespace
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  {{- include "nodesonde.sharedMetadata" (list . "nodesonde-own-lease") | nindent 2 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    {{- /* Keeps the policy off the kubelets' heartbeats. RBAC gives the agent no Lease elsewhere. */}}
    namespaceSelector:
      matchLabels: {kubernetes.io/metadata.name: {{ quote $home }}}
    resourceRules:
      - {apiGroups: [coordination.k8s.io], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [leases]}
  matchConditions:
    - name: from-an-agent
      expression: request.userInfo.username == '{{ $agent }}'
  variables:
    - name: node
      expression: request.userInfo.?extra[?'authentication.kubernetes.io/node-name'].orValue([''])[0]
  validations:
    - expression: variables.node != ''
      reason: Forbidden
      message: an agent may write a Lease only with the token of a pod that is on a node
    - expression: >-
        ['nodesonde-agent-', 'nodesonde-host-agent-'].exists(prefix, size(variables.node) <= 200 ?
        object.metadata.name == prefix + variables.node :
        ['-', '0-'].exists(joint, object.metadata.name.startsWith(prefix + variables.node.substring(0, 200) + joint)))
      reason: Forbidden
      message: an agent may write only the Lease that is named after its own node
    - expression: >-
        object.?spec.?holderIdentity.orValue('') == variables.node &&
        (oldObject == null || oldObject.?spec.?holderIdentity.orValue('') == variables.node)
      reason: Forbidden
      message: an agent may write only a Lease that its own node holds
{{- range list "nodesonde-dry-runs" "nodesonde-own-lease" }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  {{- include "nodesonde.sharedMetadata" (list $ .) | nindent 2 }}
spec:
  policyName: {{ . }}.{{ $home }}
  validationActions: [Deny]
{{- end }}
{{- end }}
