rule_files: [../rules.yaml]
evaluation_interval: 1m
group_eval_order: [nodesonde-probes, nodesonde-findings, nodesonde-agents, nodesonde-coordinator]
tests:
  - name: agents that were never scraped alert
    interval: 1m
    alert_rule_test:
      - {alertname: NodesondeAgentsAbsent, eval_time: 9m}
      - alertname: NodesondeAgentsAbsent
        eval_time: 10m
        exp_alerts:
          - exp_labels: {namespace: nodesonde, severity: warning, area: nodesonde}
            exp_annotations: &absent_text
              summary: Prometheus scrapes no nodesonde agent.
              description: No agent in namespace nodesonde is scraped, so silence from nodesonde means nothing.
              runbook_url: http://nodesonde-coordinator.nodesonde.svc:9755/runbooks/NodesondeAgentsAbsent.md

  - name: one cluster of two that loses all its agents alerts once, not for each agent
    interval: 1m
    input_series:
      - series: nodesonde_agent_info{cluster="east", namespace="nodesonde", source_node="n1", source_network="pod"}
        values: 1x20
      - series: nodesonde_agent_info{cluster="west", namespace="nodesonde", source_node="n1", source_network="pod"}
        values: 1x4 stale
      - series: up{cluster="west", namespace="nodesonde"}
        values: 1x4 0x15
    alert_rule_test:
      - {alertname: NodesondeAgentsAbsent, eval_time: 14m}
      - alertname: NodesondeAgentsAbsent
        eval_time: 15m
        exp_alerts:
          - exp_labels: {cluster: west, namespace: nodesonde, severity: warning, area: nodesonde}
            exp_annotations: *absent_text
      - {alertname: NodesondeAgentDown, eval_time: 20m}

  - name: an agent that does not answer alerts, and one whose node was removed does not
    interval: 1m
    input_series:
      - series: nodesonde_agent_info{instance="a", source_node="n1", source_network="pod"}
        values: 1x20
      - series: nodesonde_agent_info{instance="b", source_node="n2", source_network="pod"}
        values: 1x4 stale
      - series: up{instance="b"}
        values: 1x4 0x15
      - series: nodesonde_agent_info{instance="c", source_node="removed", source_network="pod"}
        values: 1x4 stale
      - series: up{instance="c"}
        values: 1x4 0 0 stale
    alert_rule_test:
      - {alertname: NodesondeAgentDown, eval_time: 14m}
      - alertname: NodesondeAgentDown
        eval_time: 15m
        exp_alerts:
          - exp_labels: {source_node: n2, severity: warning, area: nodesonde}
            exp_annotations:
              summary: Prometheus cannot scrape a nodesonde agent.
              description: The agent on n2 is still a target, but does not answer Prometheus.
              runbook_url: http://nodesonde-coordinator.nodesonde.svc:9755/runbooks/NodesondeAgentDown.md

  - name: agents that cannot write their Lease alert together
    interval: 1m
    input_series:
      - series: nodesonde_agent_published{source_node="n1"}
        values: 1x4 0x15
      - series: nodesonde_agent_published{source_node="n2"}
        values: 1x4 0x15
      - series: nodesonde_agent_published{source_node="n3"}
        values: 1x20
    alert_rule_test:
      - {alertname: NodesondeAgentsCannotPublish, eval_time: 14m}
      - alertname: NodesondeAgentsCannotPublish
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, area: nodesonde}
            exp_annotations:
              summary: nodesonde agents cannot write to the API server.
              description: 2 agent(s) cannot write their Lease, so diagnosis lacks what they see.
              runbook_url: http://nodesonde-coordinator.nodesonde.svc:9755/runbooks/NodesondeAgentsCannotPublish.md

  - name: an absent and a stalled coordinator each alert for their own cluster
    interval: 1m
    input_series:
      - series: nodesonde_agent_info{cluster="east", namespace="nodesonde", source_network="pod"}
        values: 1x20
      - series: nodesonde_build_info{cluster="east", namespace="nodesonde", component="coordinator"}
        values: 1x4 stale
      - series: nodesonde_agent_info{cluster="west", namespace="nodesonde", source_network="pod"}
        values: 1x20
      - series: nodesonde_build_info{cluster="west", namespace="nodesonde", component="coordinator"}
        values: 1x20
      - series: nodesonde_diagnosis_timestamp_seconds{cluster="west", namespace="nodesonde"}
        values: 0+60x5 300x14
      - series: nodesonde_build_info{cluster="north", namespace="nodesonde", component="coordinator"}
        values: 1x20
      - series: nodesonde_diagnosis_timestamp_seconds{cluster="north", namespace="nodesonde"}
        values: 0+60x20
    alert_rule_test:
      - {alertname: NodesondeCoordinatorAbsent, eval_time: 14m}
      - alertname: NodesondeCoordinatorAbsent
        eval_time: 15m
        exp_alerts:
          - exp_labels: {cluster: east, namespace: nodesonde, severity: warning, area: nodesonde}
            exp_annotations:
              summary: Prometheus scrapes no nodesonde coordinator.
              description: No coordinator in namespace nodesonde is scraped, so no finding can alert.
              runbook_url: http://nodesonde-coordinator.nodesonde.svc:9755/runbooks/NodesondeCoordinatorAbsent.md
      - {alertname: NodesondeCoordinatorStalled, eval_time: 12m}
      - alertname: NodesondeCoordinatorStalled
        eval_time: 13m
        exp_alerts:
          - exp_labels: {cluster: west, namespace: nodesonde, severity: warning, area: nodesonde}
            exp_annotations:
              summary: The nodesonde coordinator runs, but does not diagnose.
              description: No coordinator in namespace nodesonde has finished a diagnosis lately, so findings are old.
              runbook_url: http://nodesonde-coordinator.nodesonde.svc:9755/runbooks/NodesondeCoordinatorStalled.md
