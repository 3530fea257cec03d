# Alerts for Prometheus. `promtool test rules alerts_test.yml` tests them.
groups:
  - name: weir
    rules:
      - alert: WeirNodeDown
        expr: up{job="weir"} == 0
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.instance }} does not answer."}
      - alert: WeirSiteHasNoLeader
        expr: max by (site) (weir_node_leader) == 0
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.site }} has no leader: a majority of its voters must run."}
      - alert: WeirQueryFailed
        expr: weir_query_status{state="failed"} == 1
        for: 1m
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.query }} has failed: weir queries says why."}
      - alert: WeirQueryNotStarting
        expr: weir_query_status{state="starting"} == 1
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.query }} has not started."}
      - alert: WeirSinkWaiting
        expr: weir_query_sink_waiting == 1
        for: 5m
        labels: {severity: critical}
        annotations: {summary: "The sink of {{ $labels.query }} takes no rows: weir queries says why."}
      - alert: WeirQueryLosesInput
        expr: weir_query_sic_ratio < 0.5
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.query }} keeps {{ $value | humanizePercentage }} of its input."}
      - alert: WeirQueryLags
        expr: weir_query_lag_seconds > 60
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "The results of {{ $labels.query }} are over a minute late."}
      - alert: WeirCheckpointsStalled
        expr: weir_query_checkpoint_age_seconds > 300 and rate(weir_query_rows_kept_total[5m]) > 0
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.query }} takes rows, but saves no checkpoint."}
      - alert: WeirMalformedRows
        expr: rate(weir_query_rows_malformed_total[5m]) > 0.01 * rate(weir_query_rows_kept_total[5m])
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "Over 1% of the rows of {{ $labels.query }} are malformed."}
      - alert: WeirPeerUnreachable
        expr: max by (site, peer) (weir_peer_up) == 0
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.site }} cannot reach {{ $labels.peer }}."}
      - alert: WeirClockOffset
        expr: abs(weir_peer_clock_offset_seconds) > 2
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "The clocks of {{ $labels.site }} and {{ $labels.peer }} differ by over 2 s."}
      - alert: WeirDiskFull
        expr: weir_node_disk_full == 1
        for: 1m
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.instance }} refuses input: free some disk."}
      - alert: WeirDiskLow
        expr: weir_node_disk_free_bytes / weir_node_disk_size_bytes < 0.1
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.instance }} has under 10% of its disk free."}
      - alert: WeirAtMaxNodes
        expr: max by (site) (weir_node_shedding) == 1 and on (site) (weir_scaling_wanted_nodes >= weir_scaling_max_nodes > 0)
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.site }} sheds at --max-nodes."}
