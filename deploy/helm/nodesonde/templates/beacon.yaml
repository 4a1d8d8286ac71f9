# A headless name whose right answer is known and small. The address is reserved, and nothing connects to it.
apiVersion: v1
kind: Service
metadata:
  {{- include "nodesonde.metadata" (list . "nodesonde-beacon") | nindent 2 }}
spec:
  clusterIP: None
  ports:
    - {name: discard, port: 9, protocol: TCP}
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata:
  {{- include "nodesonde.metadata" (list . "nodesonde-beacon") | nindent 2 }}
    kubernetes.io/service-name: nodesonde-beacon
    endpointslice.kubernetes.io/managed-by: nodesonde
addressType: IPv4
endpoints:
  - addresses: [240.0.0.1]
    conditions: {ready: true}
ports:
  - {name: discard, port: 9, protocol: TCP}
