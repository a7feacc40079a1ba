groups:
- name: tandem
  rules:
  - alert: TandemDown
    expr: >-
      up == 0 and on (job, instance) max_over_time(tandem:build_info[2w])
    for: 2m
    labels:
      severity: critical
    annotations:
      summary: "{{ $labels.instance }} does not answer Prometheus. Check its log."
  - alert: TandemNoReadyWorker
    expr: >-
      tandem:gateway_requests_running unless on (job, instance) tandem:gateway_worker_healthy == 1
    for: 2m
    labels:
      severity: critical
    annotations:
      summary: "The gateway {{ $labels.instance }} has no ready worker. See GET /workers."
  - alert: TandemWorkerUnhealthy
    expr: >-
      tandem:gateway_worker_healthy == 0 or tandem:gateway_worker_circuit_open == 1
    for: 5m
    labels:
      severity: warning
    annotations:
      summary: "The worker {{ $labels.worker }} gets no requests. Its fault is in GET /workers."
  - alert: TandemServerErrors
    expr: >-
      sum by (job, instance) (rate(tandem:http_responses_total{status=~"5.."}[5m]))
      / sum by (job, instance) (rate(tandem:http_responses_total[5m])) > 0.05
    for: 10m
    labels:
      severity: critical
    annotations:
      summary: "Over 5% of the requests to {{ $labels.instance }} fail. Check its log."
  - alert: TandemQueueNeverEmpty
    expr: >-
      min_over_time(vllm:num_requests_waiting[5m]) > 0
    for: 10m
    labels:
      severity: warning
    annotations:
      summary: "Requests for {{ $labels.model_name }} keep waiting at {{ $labels.instance }}. Add workers."
  - alert: TandemSlowFirstToken
    expr: >-
      histogram_quantile(0.95, sum by (le, model_name)
      (rate(vllm:time_to_first_token_seconds_bucket{component=""}[10m]))) > 40
    for: 15m
    labels:
      severity: warning
    annotations:
      summary: "One request in twenty waits over 40 s for {{ $labels.model_name }} to begin. Add workers or cores."
  - alert: TandemPreempting
    expr: >-
      rate(vllm:num_preemptions_total[5m]) > 0.1
    for: 15m
    labels:
      severity: warning
    annotations:
      summary: "The KV cache at {{ $labels.instance }} is too small for its load. Give it more memory."
  - alert: TandemRestarting
    expr: >-
      changes(process_start_time_seconds[30m]) > 3 and on (job, instance) tandem:build_info
      or increase(tandem:fleet_worker_failures_total[30m]) > 3
    for: 0m
    labels:
      severity: warning
    annotations:
      summary: "{{ $labels.instance }} or one of its workers keeps restarting. Check its log and its memory limit."
  - alert: TandemPrefillFailing
    expr: >-
      rate(tandem:remote_prefill_failures_total[5m]) > 0
    for: 15m
    labels:
      severity: warning
    annotations:
      summary: "The decode worker {{ $labels.instance }} computes its own prompts. Its log says why."
  - alert: TandemDiscoveryLost
    expr: >-
      tandem:gateway_discovery_watching == 0
    for: 5m
    labels:
      severity: warning
    annotations:
      summary: "The gateway {{ $labels.instance }} no longer hears of pods. Check the API server."
