# docs/monitoring.md says what to do about each. The thresholds suit interactive chat.
groups:
  - name: vkserve
    rules:
      - alert: VkserveUnavailable
        expr: absent(up{job="vkserve"} == 1)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No replica answers.

      - alert: VkserveReplicaDown
        expr: up{job="vkserve"} == 0
        # /metrics answers 503 while the model loads.
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is down or still loading."

      - alert: VkserveRestarting
        expr: resets(llamacpp:n_decode_total{job="vkserve"}[30m]) >= 3
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has restarted {{ $value }} times in 30 minutes."

      - alert: VkserveOnCpu
        expr: vkserve:gpu_missing{job="vkserve"} == 1
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} found no usable GPU, and runs on the CPU."

      - alert: VkserveStalled
        expr: >-
          min_over_time(llamacpp:requests_processing{job="vkserve"}[5m]) > 0
          and changes(llamacpp:n_decode_total{job="vkserve"}[5m]) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} has requests, but finishes no step."

      - alert: VkserveErrors
        expr: >-
          sum without (status) (rate(vkserve:http_responses_total{job="vkserve", status=~"5.."}[5m]))
          / sum without (status) (rate(vkserve:http_responses_total{job="vkserve"}[5m])) > 0.05
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} fails {{ $value | humanizePercentage }} of its requests."

      - alert: VkserveQueueFull
        expr: rate(vkserve:http_responses_total{job="vkserve", status="429"}[2m]) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} keeps refusing requests with 429."

      - alert: VkserveSlowFirstToken
        expr: histogram_quantile(0.95, rate(vkserve:time_to_first_token_seconds_bucket{job="vkserve"}[5m])) > 10
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "On {{ $labels.instance }}, over 5% of requests wait more than 10 seconds for a token."

      - alert: VkserveCacheTooSmall
        expr: >-
          rate(vkserve:preemptions_total{job="vkserve"}[5m])
          / rate(vkserve:queue_time_seconds_count{job="vkserve"}[5m]) > 0.1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} keeps setting requests aside for lack of KV cache."
