# What every lab starts with: cluster DNS, a witness pod on each node, and the application of the incidents.
apiVersion: v1
kind: ServiceAccount
metadata: {name: coredns, namespace: kube-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: "system:coredns"}
rules:
  - {apiGroups: [""], resources: [endpoints, namespaces, pods, services], verbs: [list, watch]}
  - {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: "system:coredns"}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "system:coredns"}
subjects: [{kind: ServiceAccount, namespace: kube-system, name: coredns}]
---
apiVersion: v1
kind: ConfigMap
metadata: {name: coredns, namespace: kube-system}
data:
  # kubeadm's, less the plugins that watch for loops and changes.
  Corefile: |
    .:53 {
        errors
        health {
            lameduck 5s
        }
        ready
        kubernetes cluster.local in-addr.arpa ip6.arpa {
            pods insecure
            fallthrough in-addr.arpa ip6.arpa
            ttl 30
        }
        prometheus :9153
        forward . /etc/resolv.conf
        cache 30
        loadbalance
    }
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: coredns, namespace: kube-system, labels: {k8s-app: kube-dns}}
spec:
  replicas: 2
  strategy: {rollingUpdate: {maxUnavailable: 1}}
  selector: {matchLabels: {k8s-app: kube-dns}}
  template:
    metadata: {labels: {k8s-app: kube-dns}}
    spec:
      serviceAccountName: coredns
      dnsPolicy: Default
      # One replica on n1 and one on n2, also after a rollout, so that a fault hits the same things in every run.
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms: [{matchExpressions: [{key: topology.kubernetes.io/zone, operator: In, values: [zone-a]}]}]
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: DoNotSchedule
          labelSelector: {matchLabels: {k8s-app: kube-dns}}
          matchLabelKeys: [pod-template-hash]
      containers:
        - name: coredns
          image: localhost/coredns:lab
          args: [-conf, /etc/coredns/Corefile]
          readinessProbe: {httpGet: {port: 8181, path: /ready}, periodSeconds: 2, timeoutSeconds: 5}
          volumeMounts: [{name: corefile, mountPath: /etc/coredns}]
      volumes: [{name: corefile, configMap: {name: coredns}}]
---
apiVersion: v1
kind: Service
metadata: {name: kube-dns, namespace: kube-system, labels: {k8s-app: kube-dns}}
spec:
  clusterIP: 10.96.0.10
  ipFamilyPolicy: PreferDualStack
  selector: {k8s-app: kube-dns}
  ports:
    - {name: dns, port: 53, protocol: UDP}
    - {name: dns-tcp, port: 53, protocol: TCP}
    - {name: metrics, port: 9153, protocol: TCP}
---
apiVersion: v1
kind: Namespace
metadata: {name: lab}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: witness, namespace: lab}
spec:
  selector: {matchLabels: {app: witness}}
  template:
    metadata: {labels: {app: witness}}
    spec:
      terminationGracePeriodSeconds: 1
      automountServiceAccountToken: false
      tolerations: [{operator: Exists}]
      containers: [{name: main, image: localhost/busybox:lab}]
---
apiVersion: v1
kind: Namespace
metadata: {name: confluent}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: zookeeper, namespace: confluent}
spec:
  serviceName: zookeeper
  selector: {matchLabels: {app: zookeeper}}
  template:
    metadata: {labels: {app: zookeeper}}
    spec:
      terminationGracePeriodSeconds: 1
      automountServiceAccountToken: false
      containers: [{name: zookeeper, image: localhost/busybox:lab}]
---
apiVersion: v1
kind: Service
metadata: {name: zookeeper, namespace: confluent}
spec:
  clusterIP: None
  ipFamilyPolicy: PreferDualStack
  selector: {app: zookeeper}
  ports: [{name: quorum, port: 2888}]
---
apiVersion: v1
kind: Service
metadata: {name: zookeeper-0-internal, namespace: confluent}
spec:
  ipFamilyPolicy: PreferDualStack
  selector: {statefulset.kubernetes.io/pod-name: zookeeper-0}
  ports: [{name: quorum, port: 2888}]
