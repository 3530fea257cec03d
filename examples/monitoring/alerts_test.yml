# Each alert is quiet at first, and fires once its cause has lasted.
rule_files: [alerts.yml]
tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="weir",instance="n1"}', values: 1x4 0x20}
    alert_rule_test:
      - {alertname: WeirNodeDown, eval_time: 4m}
      - alertname: WeirNodeDown
        eval_time: 20m
        exp_alerts:
          - exp_labels: {job: weir, instance: n1, severity: critical}
            exp_annotations: {summary: "n1 does not answer."}
  - interval: 1m
    input_series:
      - {series: 'weir_node_leader{site="a",instance="n1"}', values: 1x4 0x20}
      - {series: 'weir_node_leader{site="a",instance="n2"}', values: 0x25}
    alert_rule_test:
      - {alertname: WeirSiteHasNoLeader, eval_time: 4m}
      - alertname: WeirSiteHasNoLeader
        eval_time: 20m
        exp_alerts:
          - exp_labels: {site: a, severity: critical}
            exp_annotations: {summary: "a has no leader: a majority of its voters must run."}
  - interval: 1m
    input_series:
      - {series: 'weir_query_status{query="q",state="running"}', values: 1x4 stale}
      - {series: 'weir_query_status{query="q",state="failed"}', values: _x5 1x20}
    alert_rule_test:
      - {alertname: WeirQueryFailed, eval_time: 4m}
      - alertname: WeirQueryFailed
        eval_time: 20m
        exp_alerts:
          - exp_labels: {query: q, state: failed, severity: critical}
            exp_annotations: {summary: "q has failed: weir queries says why."}
  - interval: 1m
    input_series:
      - {series: 'weir_query_status{query="q",state="starting"}', values: 1x25}
    alert_rule_test:
      - {alertname: WeirQueryNotStarting, eval_time: 4m}
      - alertname: WeirQueryNotStarting
        eval_time: 20m
        exp_alerts:
          - exp_labels: {query: q, state: starting, severity: warning}
            exp_annotations: {summary: "q has not started."}
  - interval: 1m
    input_series:
      - {series: 'weir_query_sic_ratio{query="q"}', values: 1x4 0.25x20}
      - {series: 'weir_query_sic_ratio{query="well"}', values: 0.9x25}
    alert_rule_test:
      - {alertname: WeirQueryLosesInput, eval_time: 4m}
      - alertname: WeirQueryLosesInput
        eval_time: 20m
        exp_alerts:
          - exp_labels: {query: q, severity: warning}
            exp_annotations: {summary: "q keeps 25% of its input."}
  - interval: 1m
    input_series:
      - {series: 'weir_query_lag_seconds{query="q"}', values: 1x4 90x20}
    alert_rule_test:
      - {alertname: WeirQueryLags, eval_time: 4m}
      - alertname: WeirQueryLags
        eval_time: 20m
        exp_alerts:
          - exp_labels: {query: q, severity: warning}
            exp_annotations: {summary: "The results of q are over a minute late."}
  - interval: 1m
    input_series:
      - {series: 'weir_query_checkpoint_age_seconds{query="q"}', values: 0+60x25}
      - {series: 'weir_query_rows_kept_total{query="q"}', values: 0+100x25}
      - {series: 'weir_query_checkpoint_age_seconds{query="idle"}', values: 0+60x25}
      - {series: 'weir_query_rows_kept_total{query="idle"}', values: 7x25}
    alert_rule_test:
      - {alertname: WeirCheckpointsStalled, eval_time: 4m}
      - alertname: WeirCheckpointsStalled
        eval_time: 20m
        exp_alerts:
          - exp_labels: {query: q, severity: warning}
            exp_annotations: {summary: "q takes rows, but saves no checkpoint."}
  - interval: 1m
    input_series:
      - {series: 'weir_query_rows_malformed_total{query="q"}', values: 0+50x25}
      - {series: 'weir_query_rows_kept_total{query="q"}', values: 0+1000x25}
      - {series: 'weir_query_rows_malformed_total{query="well"}', values: 0+1x25}
      - {series: 'weir_query_rows_kept_total{query="well"}', values: 0+1000x25}
    alert_rule_test:
      - {alertname: WeirMalformedRows, eval_time: 4m}
      - alertname: WeirMalformedRows
        eval_time: 20m
        exp_alerts:
          - exp_labels: {query: q, severity: warning}
            exp_annotations: {summary: "Over 1% of the rows of q are malformed."}
  - interval: 1m
    input_series:
      - {series: 'weir_peer_up{site="a",peer="b"}', values: 1x4 0x20}
    alert_rule_test:
      - {alertname: WeirPeerUnreachable, eval_time: 4m}
      - alertname: WeirPeerUnreachable
        eval_time: 20m
        exp_alerts:
          - exp_labels: {site: a, peer: b, severity: warning}
            exp_annotations: {summary: "a cannot reach b."}
  - interval: 1m
    input_series:
      - {series: 'weir_peer_clock_offset_seconds{site="a",peer="b"}', values: 0x4 -5x20}
    alert_rule_test:
      - {alertname: WeirClockOffset, eval_time: 4m}
      - alertname: WeirClockOffset
        eval_time: 20m
        exp_alerts:
          - exp_labels: {site: a, peer: b, severity: warning}
            exp_annotations: {summary: "The clocks of a and b differ by over 2 s."}
  - interval: 1m
    input_series:
      - {series: 'weir_node_disk_full{instance="n1"}', values: 0x4 1x20}
    alert_rule_test:
      - {alertname: WeirDiskFull, eval_time: 4m}
      - alertname: WeirDiskFull
        eval_time: 20m
        exp_alerts:
          - exp_labels: {instance: n1, severity: critical}
            exp_annotations: {summary: "n1 refuses input: free some disk."}
  - interval: 1m
    input_series:
      - {series: 'weir_node_disk_free_bytes{instance="n1"}', values: 50x4 5x20}
      - {series: 'weir_node_disk_size_bytes{instance="n1"}', values: 100x25}
    alert_rule_test:
      - {alertname: WeirDiskLow, eval_time: 4m}
      - alertname: WeirDiskLow
        eval_time: 20m
        exp_alerts:
          - exp_labels: {instance: n1, severity: warning}
            exp_annotations: {summary: "n1 has under 10% of its disk free."}
  - interval: 1m
    input_series:
      - {series: 'weir_node_shedding{site="a"}', values: 0x4 1x20}
      - {series: 'weir_scaling_wanted_nodes{site="a"}', values: 4x25}
      - {series: 'weir_scaling_max_nodes{site="a"}', values: 4x25}
      - {series: 'weir_node_shedding{site="fixed"}', values: 1x25}
      - {series: 'weir_scaling_wanted_nodes{site="fixed"}', values: 0x25}
      - {series: 'weir_scaling_max_nodes{site="fixed"}', values: 0x25}
    alert_rule_test:
      - {alertname: WeirAtMaxNodes, eval_time: 4m}
      - alertname: WeirAtMaxNodes
        eval_time: 20m
        exp_alerts:
          - exp_labels: {site: a, severity: warning}
            exp_annotations: {summary: "a sheds at --max-nodes."}
  - interval: 1m
    input_series:
      - {series: 'weir_query_sink_waiting{query="q"}', values: 0x4 1x20}
    alert_rule_test:
      - {alertname: WeirSinkWaiting, eval_time: 4m}
      - alertname: WeirSinkWaiting
        eval_time: 20m
        exp_alerts:
          - exp_labels: {query: q, severity: critical}
            exp_annotations: {summary: "The sink of q takes no rows: weir queries says why."}
