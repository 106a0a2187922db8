# For `promtool test rules`. Beside the replica that each alert is for, `b` comes close and must stay quiet.
rule_files:
  - ../../docker/monitoring/alerts.yml

tests:
  - name: one replica goes down, and later the other
    interval: 1m
    input_series:
      - {series: 'up{job="vkserve",instance="a"}', values: 1 0x30}
      - {series: 'up{job="vkserve",instance="b"}', values: 1x19 0x10}
      - {series: 'up{job="other",instance="c"}', values: 1x30}
      - {series: 'up{job="other",instance="d"}', values: 0x30}
    alert_rule_test:
      - {alertname: VkserveReplicaDown, eval_time: 15m}
      - alertname: VkserveReplicaDown
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: warning, job: vkserve, instance: a}
            exp_annotations: {summary: a is down or still loading.}
      - {alertname: VkserveUnavailable, eval_time: 21m}
      - alertname: VkserveUnavailable
        eval_time: 22m
        exp_alerts: &unavailable
          - exp_labels: {severity: critical}
            exp_annotations: {summary: No replica answers.}

  - name: there is no target at all
    interval: 1m
    alert_rule_test:
      - {alertname: VkserveUnavailable, eval_time: 2m, exp_alerts: *unavailable}

  - name: restarts
    interval: 1m
    input_series:
      - {series: 'llamacpp:n_decode_total{job="vkserve",instance="a"}', values: 0+9x3 0+9x3 0+9x3 0+9x40}
      - {series: 'llamacpp:n_decode_total{job="vkserve",instance="b"}', values: 0+9x3 0+9x3 0+9x40}
    alert_rule_test:
      - alertname: VkserveRestarting
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, job: vkserve, instance: a}
            exp_annotations: {summary: a has restarted 3 times in 30 minutes.}
      - {alertname: VkserveRestarting, eval_time: 40m}

  - name: a missing GPU
    interval: 1m
    input_series:
      - {series: 'vkserve:gpu_missing{job="vkserve",instance="a"}', values: 1x5}
      - {series: 'vkserve:gpu_missing{job="vkserve",instance="b"}', values: 0x5}
    alert_rule_test:
      - alertname: VkserveOnCpu
        eval_time: 1m
        exp_alerts:
          - exp_labels: {severity: critical, job: vkserve, instance: a}
            exp_annotations: {summary: "a found no usable GPU, and runs on the CPU."}

  - name: a stall, beside a slow replica and an idle one
    interval: 1m
    input_series:
      - {series: 'llamacpp:requests_processing{job="vkserve",instance="a"}', values: 2x20}
      - {series: 'llamacpp:n_decode_total{job="vkserve",instance="a"}', values: 0+10x5 50x15}
      - {series: 'llamacpp:requests_processing{job="vkserve",instance="b"}', values: 2x20}
      - {series: 'llamacpp:n_decode_total{job="vkserve",instance="b"}', values: 0+1x20}
      - {series: 'llamacpp:requests_processing{job="vkserve",instance="c"}', values: 0x20}
      - {series: 'llamacpp:n_decode_total{job="vkserve",instance="c"}', values: 50x20}
    alert_rule_test:
      - {alertname: VkserveStalled, eval_time: 8m}
      - alertname: VkserveStalled
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: critical, job: vkserve, instance: a}
            exp_annotations: {summary: "a has requests, but finishes no step."}

  - name: the server's errors count, and the clients' do not
    interval: 1m
    input_series:
      - {series: 'vkserve:http_responses_total{job="vkserve",instance="a",status="200"}', values: 0+90x20}
      - {series: 'vkserve:http_responses_total{job="vkserve",instance="a",status="500"}', values: 0+5x20}
      - {series: 'vkserve:http_responses_total{job="vkserve",instance="a",status="503"}', values: 0+5x20}
      - {series: 'vkserve:http_responses_total{job="vkserve",instance="b",status="400"}', values: 0+48x20}
      - {series: 'vkserve:http_responses_total{job="vkserve",instance="b",status="499"}', values: 0+48x20}
      - {series: 'vkserve:http_responses_total{job="vkserve",instance="b",status="500"}', values: 0+4x20}
    alert_rule_test:
      - {alertname: VkserveErrors, eval_time: 9m}
      - alertname: VkserveErrors
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: critical, job: vkserve, instance: a}
            exp_annotations: {summary: a fails 10% of its requests.}

  - name: a full queue, beside a single burst
    interval: 1m
    input_series:
      - {series: 'vkserve:http_responses_total{job="vkserve",instance="a",status="429"}', values: 0+3x10}
      - {series: 'vkserve:http_responses_total{job="vkserve",instance="b",status="429"}', values: 0 0 500x8}
      - {series: 'vkserve:http_responses_total{job="vkserve",instance="b",status="200"}', values: 0+50x10}
    alert_rule_test:
      - alertname: VkserveQueueFull
        eval_time: 7m
        exp_alerts:
          - exp_labels: {severity: warning, job: vkserve, instance: a, status: "429"}
            exp_annotations: {summary: a keeps refusing requests with 429.}

  - name: 10% of first tokens are slow, beside 4%
    interval: 1m
    input_series:
      - {series: 'vkserve:time_to_first_token_seconds_bucket{job="vkserve",instance="a",le="10"}', values: 0+90x20}
      - {series: 'vkserve:time_to_first_token_seconds_bucket{job="vkserve",instance="a",le="25"}', values: 0+100x20}
      - {series: 'vkserve:time_to_first_token_seconds_bucket{job="vkserve",instance="a",le="+Inf"}', values: 0+100x20}
      - {series: 'vkserve:time_to_first_token_seconds_bucket{job="vkserve",instance="b",le="10"}', values: 0+96x20}
      - {series: 'vkserve:time_to_first_token_seconds_bucket{job="vkserve",instance="b",le="25"}', values: 0+100x20}
      - {series: 'vkserve:time_to_first_token_seconds_bucket{job="vkserve",instance="b",le="+Inf"}', values: 0+100x20}
    alert_rule_test:
      - {alertname: VkserveSlowFirstToken, eval_time: 9m}
      - alertname: VkserveSlowFirstToken
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, job: vkserve, instance: a}
            exp_annotations: {summary: "On a, over 5% of requests wait more than 10 seconds for a token."}

  - name: frequent preemptions, beside rare ones
    interval: 1m
    input_series:
      - {series: 'vkserve:preemptions_total{job="vkserve",instance="a"}', values: 0+12x20}
      - {series: 'vkserve:queue_time_seconds_count{job="vkserve",instance="a"}', values: 0+100x20}
      - {series: 'vkserve:preemptions_total{job="vkserve",instance="b"}', values: 0+8x20}
      - {series: 'vkserve:queue_time_seconds_count{job="vkserve",instance="b"}', values: 0+100x20}
    alert_rule_test:
      - {alertname: VkserveCacheTooSmall, eval_time: 14m}
      - alertname: VkserveCacheTooSmall
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, job: vkserve, instance: a}
            exp_annotations: {summary: a keeps setting requests aside for lack of KV cache.}
