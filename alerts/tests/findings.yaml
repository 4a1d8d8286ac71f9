# promtool test rules alerts/tests/*.yaml
rule_files: [../rules.yaml]
evaluation_interval: 15s
tests:
  - name: a finding alerts at once, and resolves within a minute of its end
    interval: 15s
    input_series:
      - series: nodesonde_coordinator_leader{namespace="nodesonde", instance="a"}
        values: 1x40
      - series: nodesonde_finding{namespace="nodesonde", instance="a", cause="node_isolated", subject="node/n3", severity="critical", area="network"}
        values: _x8 1x12 stale
    alert_rule_test:
      - {alertname: NodesondeFinding, eval_time: 1m45s}
      - alertname: NodesondeFinding
        eval_time: 2m
        exp_alerts: &isolated
          - exp_labels: {namespace: nodesonde, cause: node_isolated, subject: node/n3, severity: critical, area: network}
            exp_annotations:
              summary: nodesonde has named a broken part.
              description: "node/n3: node_isolated. `nodesonde diagnose` prints the evidence and the next step."
              runbook_url: http://nodesonde-coordinator.nodesonde.svc:9755/runbooks/node_isolated.md
      - {alertname: NodesondeFinding, eval_time: 6m}

  - name: a finding stays one alert while a new leader takes two minutes to find it again
    interval: 15s
    input_series:
      - series: nodesonde_coordinator_leader{namespace="nodesonde", instance="a"}
        values: 1x12 stale
      - series: nodesonde_coordinator_leader{namespace="nodesonde", instance="b"}
        values: 0x13 1x40
      - series: nodesonde_finding{namespace="nodesonde", instance="a", cause="node_isolated", subject="node/n3", severity="critical", area="network"}
        values: 1x12 stale
      - series: nodesonde_finding{namespace="nodesonde", instance="b", cause="node_isolated", subject="node/n3", severity="critical", area="network"}
        values: _x21 1x20
    alert_rule_test:
      - {alertname: NodesondeFinding, eval_time: 5m, exp_alerts: *isolated}
      - {alertname: NodesondeFinding, eval_time: 5m30s, exp_alerts: *isolated}
    promql_expr_test:
      - expr: sum(count_over_time(ALERTS{alertname="NodesondeFinding"}[10m]))
        eval_time: 9m
        exp_samples: [{labels: "{}", value: 37}] # Once in every evaluation: no gap, and no twin.

  - name: a finding is kept over a restart of the leader, but not for ever
    interval: 15s
    input_series:
      - series: nodesonde_coordinator_leader{namespace="nodesonde", instance="a"}
        values: 1x60
      - series: nodesonde_api_requests_total{namespace="nodesonde", instance="a"}
        values: 100+10x12 0+10x47
      - series: nodesonde_finding{namespace="nodesonde", instance="a", cause="node_isolated", subject="node/n3", severity="critical", area="network"}
        values: 1x12 stale
    alert_rule_test:
      - {alertname: NodesondeFinding, eval_time: 6m, exp_alerts: *isolated}
      - {alertname: NodesondeFinding, eval_time: 8m}

  - name: a change of leader does not bring back a finding that had ended
    interval: 15s
    input_series:
      - series: nodesonde_coordinator_leader{namespace="nodesonde", instance="a"}
        values: 1x16 stale
      - series: nodesonde_finding{namespace="nodesonde", instance="a", cause="node_isolated", subject="node/n3", severity="critical", area="network"}
        values: 1x8 stale
    alert_rule_test:
      - {alertname: NodesondeFinding, eval_time: 2m, exp_alerts: *isolated}
      - {alertname: NodesondeFinding, eval_time: 5m}

  - name: info does not alert, a workload's namespace routes, and clusters stay apart
    interval: 15s
    input_series:
      - series: nodesonde_finding{cluster="east", namespace="nodesonde", cause="host_path_closed", subject="cluster", severity="info", area="network"}
        values: 1x8
      - series: nodesonde_finding{cluster="east", namespace="nodesonde", cause="rollout_stuck", subject="statefulset/shop/db", severity="warning", area="workloads", target_namespace="shop"}
        values: _x4 1x4
      - series: nodesonde_finding{cluster="west", namespace="nodesonde", cause="rollout_stuck", subject="statefulset/shop/db", severity="warning", area="workloads", target_namespace="shop"}
        values: _x4 1x4
    alert_rule_test:
      - {alertname: NodesondeFinding, eval_time: 45s}
      - alertname: NodesondeFinding
        eval_time: 1m
        exp_alerts:
          - exp_labels: {cluster: east, namespace: shop, cause: rollout_stuck, subject: statefulset/shop/db, severity: warning, area: workloads}
            exp_annotations: &stuck_text
              summary: nodesonde has named a broken part.
              description: "statefulset/shop/db: rollout_stuck. `nodesonde diagnose` prints the evidence and the next step."
              runbook_url: http://nodesonde-coordinator.nodesonde.svc:9755/runbooks/rollout_stuck.md
          - exp_labels: {cluster: west, namespace: shop, cause: rollout_stuck, subject: statefulset/shop/db, severity: warning, area: workloads}
            exp_annotations: *stuck_text
