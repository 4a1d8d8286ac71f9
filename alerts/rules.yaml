# Generated from alerts/*.py by tools/generate.py. Do not edit.
groups:
- name: nodesonde-probes
  interval: 30s
  rules:
  - record: cluster:nodesonde_agents:count
    expr: count by (cluster, namespace) (nodesonde_agent_info{source_network="pod"})
  - record: check:nodesonde_dns_failures:ratio_rate2m
    expr: |-
      (sum by (cluster, namespace, source_node, server, name, style, family) (rate(nodesonde_dns_failures_total{style!="patient", kind!="control"}[2m])) > 0)
      /
      sum by (cluster, namespace, source_node, server, name, style, family) (rate(nodesonde_dns_queries_total{style!="patient", kind!="control"}[2m]))
  - record: check:nodesonde_mesh_failures:ratio_rate2m
    expr: |-
      (sum by (cluster, namespace, source_node, source_network, target_node, path, protocol, port, family) (rate(nodesonde_mesh_failures_total[2m])) > 0)
      /
      sum by (cluster, namespace, source_node, source_network, target_node, path, protocol, port, family) (rate(nodesonde_mesh_probes_total[2m]))
      unless
      sum by (cluster, namespace, source_node, source_network, target_node, path, protocol, port, family) (nodesonde_mesh_probes_total{path="host"})
        - sum by (cluster, namespace, source_node, source_network, target_node, path, protocol, port, family) (nodesonde_mesh_failures_total{path="host"}) < 3
  - record: server_kind:nodesonde_dns_queries:rate2m
    expr: sum by (cluster, namespace, server, kind) (rate(nodesonde_dns_queries_total{style="direct", kind!="control"}[2m]))
  - record: server_kind_reason:nodesonde_dns_failures:rate2m
    expr: sum by (cluster, namespace, server, kind, reason) (rate(nodesonde_dns_failures_total{style="direct", kind!="control"}[2m]))
  - record: server_le:nodesonde_dns_query_duration_seconds_bucket:rate2m
    expr: sum by (cluster, namespace, server, le) (rate(nodesonde_dns_query_duration_seconds_bucket[2m]))
  - record: server:nodesonde_dns_query_duration_seconds:mean2m
    expr: |-
      sum by (cluster, namespace, server) (rate(nodesonde_dns_query_duration_seconds_sum[2m]))
      /
      (sum by (cluster, namespace, server) (rate(nodesonde_dns_query_duration_seconds_count[2m])) > 0)
  - record: mode_target:nodesonde_pod_creates:rate2m
    expr: |-
      sum by (cluster, namespace, mode, target_namespace) (
        (nodesonde_pod_creates_total unless nodesonde_pod_creates_total offset 2m) / 120
          and on (cluster, job, instance) nodesonde_build_info offset 2m
        or rate(nodesonde_pod_creates_total[2m])
      )
  - record: mode_target_reason:nodesonde_pod_create_failures:rate2m
    expr: |-
      sum by (cluster, namespace, mode, target_namespace, reason) (
        (nodesonde_pod_create_failures_total unless nodesonde_pod_create_failures_total offset 2m) / 120
          and on (cluster, job, instance) nodesonde_build_info offset 2m
        or rate(nodesonde_pod_create_failures_total[2m])
      )
  - record: mode_target:nodesonde_pod_create_duration_seconds:mean2m
    expr: |-
      sum by (cluster, namespace, mode, target_namespace) (rate(nodesonde_pod_create_duration_seconds_sum[2m]))
      /
      (sum by (cluster, namespace, mode, target_namespace) (rate(nodesonde_pod_create_duration_seconds_count[2m])) > 0)
  - record: cluster:nodesonde_control_create_duration_seconds:mean2m
    expr: |-
      sum by (cluster, namespace) (rate(nodesonde_control_create_duration_seconds_sum[2m]))
      /
      (sum by (cluster, namespace) (rate(nodesonde_control_create_duration_seconds_count[2m])) > 0)
  - record: path_port:nodesonde_mesh_probes:rate2m
    expr: sum by (cluster, namespace, path, protocol, port) (rate(nodesonde_mesh_probes_total[2m]))
  - record: path_port_reason:nodesonde_mesh_failures:rate2m
    expr: sum by (cluster, namespace, path, protocol, port, reason) (rate(nodesonde_mesh_failures_total[2m]))
  - alert: NodesondeDnsFailing
    expr: |-
      count by (cluster, namespace, server) (
        group by (cluster, namespace, server, source_node) (
          check:nodesonde_dns_failures:ratio_rate2m > 0.1
          and check:nodesonde_dns_failures:ratio_rate2m offset 3m > 0.1
        )
      )
      unless on (cluster, namespace) (
        max_over_time(nodesonde_finding{severity!="info", area=~"dns|network"}[5m])
        or max_over_time(nodesonde_finding{severity!="info", cause=~"unexplained_failures|agent_missing"}[5m])
      )
    for: 2m
    labels:
      severity: warning
      area: dns
    annotations:
      summary: DNS lookups keep failing, and no finding explains it.
      description: Lookups at {{ $labels.server }} keep failing from {{ $value }} node(s).
      runbook_url: http://nodesonde-coordinator.nodesonde.svc:9755/runbooks/NodesondeDnsFailing.md
  - alert: NodesondeDnsSlow
    expr: |-
      server:nodesonde_dns_query_duration_seconds:mean2m > 0.2
      unless on (cluster, namespace) (
        max_over_time(nodesonde_finding{severity!="info", area=~"dns|network"}[5m])
        or max_over_time(nodesonde_finding{severity!="info", cause=~"unexplained_failures|agent_missing"}[5m])
      )
    for: 5m
    labels:
      severity: warning
      area: dns
    annotations:
      summary: A DNS server answers late, and no finding explains it.
      description: '{{ $labels.server }} takes {{ $value | humanizeDuration }} on average to answer for a cluster name.'
      runbook_url: http://nodesonde-coordinator.nodesonde.svc:9755/runbooks/NodesondeDnsSlow.md
  - alert: NodesondePodCreatesFailing
    expr: |-
      sum by (cluster, namespace, target_namespace) (mode_target_reason:nodesonde_pod_create_failures:rate2m{mode="dry_run", reason!~"policy|forbidden|namespace_missing"})
      / sum by (cluster, namespace, target_namespace) (mode_target:nodesonde_pod_creates:rate2m{mode="dry_run"})
      > 0.2
      unless on (cluster, namespace) (
        max_over_time(nodesonde_finding{severity!="info", area=~"pods|network"}[5m])
        or max_over_time(nodesonde_finding{severity!="info", cause=~"unexplained_failures|agent_missing"}[5m])
      )
    for: 5m
    labels:
      severity: warning
      area: pods
    annotations:
      summary: Pod creates keep failing, and no finding explains it.
      description: '{{ $value | humanizePercentage }} of dry-run pod creates in {{ $labels.target_namespace }} fail.'
      runbook_url: http://nodesonde-coordinator.nodesonde.svc:9755/runbooks/NodesondePodCreatesFailing.md
  - alert: NodesondePodCreatesSlow
    expr: |-
      max by (cluster, namespace, target_namespace) (mode_target:nodesonde_pod_create_duration_seconds:mean2m{mode="dry_run"}) > 1
      unless (
        sum by (cluster, namespace, target_namespace) (mode_target_reason:nodesonde_pod_create_failures:rate2m{mode="dry_run", reason!~"policy|forbidden|namespace_missing"})
        / sum by (cluster, namespace, target_namespace) (mode_target:nodesonde_pod_creates:rate2m{mode="dry_run"})
        > 0.2
      )
      unless on (cluster, namespace) (
        max_over_time(nodesonde_finding{severity!="info", area=~"pods|network"}[5m])
        or max_over_time(nodesonde_finding{severity!="info", cause=~"unexplained_failures|agent_missing"}[5m])
      )
    for: 5m
    labels:
      severity: warning
      area: pods
    annotations:
      summary: Pod creates are slow, and no finding explains it.
      description: A dry-run pod create in {{ $labels.target_namespace }} takes {{ $value | humanizeDuration }} on average.
      runbook_url: http://nodesonde-coordinator.nodesonde.svc:9755/runbooks/NodesondePodCreatesSlow.md
  - alert: NodesondePathsFailing
    expr: |-
      count by (cluster, namespace, target_node) (
        group by (cluster, namespace, target_node, source_node) (
          check:nodesonde_mesh_failures:ratio_rate2m > 0.1
          and check:nodesonde_mesh_failures:ratio_rate2m offset 3m > 0.1
        )
      )
      unless on (cluster, namespace, target_node) label_replace(
        time() - max_over_time(process_start_time_seconds{source_node!=""}[5m]) < 300,
        "target_node", "$1", "source_node", "(.*)"
      )
      unless on (cluster, namespace) (
        max_over_time(nodesonde_finding{severity!="info", area=~"network"}[5m])
        or max_over_time(nodesonde_finding{severity!="info", cause=~"unexplained_failures|agent_missing"}[5m])
      )
    for: 2m
    labels:
      severity: warning
      area: network
    annotations:
      summary: Probes between nodes keep failing, and no finding explains it.
      description: Probes to {{ $labels.target_node }} keep failing from {{ $value }} node(s).
      runbook_url: http://nodesonde-coordinator.nodesonde.svc:9755/runbooks/NodesondePathsFailing.md
- name: nodesonde-findings
  interval: 15s
  rules:
  - record: subject:nodesonde_finding:held
    expr: |-
      max by (cluster, namespace, cause, subject, severity, area) (
        label_replace(
          nodesonde_finding{severity!="info"}
          or max_over_time(nodesonde_finding{severity!="info"}[45s])
          or (
            max_over_time(nodesonde_finding{severity!="info"}[4m])
            and on (cluster, cause, subject, severity) subject:nodesonde_finding:held
            unless on (cluster, job, instance) (
              nodesonde_coordinator_leader == 1
              and resets(nodesonde_coordinator_leader[4m]) == 0
              unless on (cluster, job, instance) resets(nodesonde_api_requests_total[4m]) > 0
            )
          ),
          "namespace", "$1", "target_namespace", "(.+)"
        )
      )
  - alert: NodesondeFinding
    expr: subject:nodesonde_finding:held
    annotations:
      summary: nodesonde has named a broken part.
      description: '{{ $labels.subject }}: {{ $labels.cause }}. `nodesonde diagnose` prints the evidence and the next step.'
      runbook_url: http://nodesonde-coordinator.nodesonde.svc:9755/runbooks/{{ $labels.cause }}.md
- name: nodesonde-agents
  interval: 1m
  rules:
  - alert: NodesondeAgentsAbsent
    expr: |-
      group by (cluster, namespace) (max_over_time(cluster:nodesonde_agents:count[1d]) unless cluster:nodesonde_agents:count)
      or label_replace(absent(max_over_time(cluster:nodesonde_agents:count[1d]) or nodesonde_agent_info), "namespace", "nodesonde", "", "")
    for: 10m
    labels:
      severity: warning
      area: nodesonde
    annotations:
      summary: Prometheus scrapes no nodesonde agent.
      description: No agent in namespace {{ $labels.namespace }} is scraped, so silence from nodesonde means nothing.
      runbook_url: http://nodesonde-coordinator.nodesonde.svc:9755/runbooks/NodesondeAgentsAbsent.md
  - alert: NodesondeAgentDown
    expr: |-
      group by (cluster, namespace, source_node) (
        max_over_time(nodesonde_agent_info[6h]) and on (cluster, job, instance, pod) up == 0
      )
      and on (cluster, namespace) cluster:nodesonde_agents:count
      unless on (cluster, namespace) (
        max_over_time(nodesonde_finding{severity!="info", area=~"network"}[5m])
        or max_over_time(nodesonde_finding{severity!="info", cause=~"unexplained_failures|agent_missing"}[5m])
      )
    for: 10m
    labels:
      severity: warning
      area: nodesonde
    annotations:
      summary: Prometheus cannot scrape a nodesonde agent.
      description: The agent on {{ $labels.source_node }} is still a target, but does not answer Prometheus.
      runbook_url: http://nodesonde-coordinator.nodesonde.svc:9755/runbooks/NodesondeAgentDown.md
  - alert: NodesondeAgentsCannotPublish
    expr: |-
      count by (cluster, namespace) (
        max_over_time(nodesonde_agent_published[5m]) == 0
        and nodesonde_agent_published offset 5m == 0
        and nodesonde_agent_published == 0
      )
      unless on (cluster, namespace) (
        max_over_time(nodesonde_finding{severity!="info", area=~"pods|network"}[5m])
        or max_over_time(nodesonde_finding{severity!="info", cause=~"unexplained_failures|agent_missing"}[5m])
      )
    for: 5m
    labels:
      severity: warning
      area: nodesonde
    annotations:
      summary: nodesonde agents cannot write to the API server.
      description: '{{ $value }} agent(s) cannot write their Lease, so diagnosis lacks what they see.'
      runbook_url: http://nodesonde-coordinator.nodesonde.svc:9755/runbooks/NodesondeAgentsCannotPublish.md
- name: nodesonde-coordinator
  interval: 1m
  rules:
  - alert: NodesondeCoordinatorAbsent
    expr: |-
      group by (cluster, namespace) (cluster:nodesonde_agents:count)
      unless group by (cluster, namespace) (nodesonde_build_info{component="coordinator"})
    for: 10m
    labels:
      severity: warning
      area: nodesonde
    annotations:
      summary: Prometheus scrapes no nodesonde coordinator.
      description: No coordinator in namespace {{ $labels.namespace }} is scraped, so no finding can alert.
      runbook_url: http://nodesonde-coordinator.nodesonde.svc:9755/runbooks/NodesondeCoordinatorAbsent.md
  - alert: NodesondeCoordinatorStalled
    expr: |-
      group by (cluster, namespace) (nodesonde_build_info{component="coordinator"})
      unless on (cluster, namespace) (time() - nodesonde_diagnosis_timestamp_seconds < 180)
    for: 5m
    labels:
      severity: warning
      area: nodesonde
    annotations:
      summary: The nodesonde coordinator runs, but does not diagnose.
      description: No coordinator in namespace {{ $labels.namespace }} has finished a diagnosis lately, so findings are old.
      runbook_url: http://nodesonde-coordinator.nodesonde.svc:9755/runbooks/NodesondeCoordinatorStalled.md
