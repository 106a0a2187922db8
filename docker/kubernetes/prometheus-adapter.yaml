# Values for prometheus-adapter's Helm chart, which give base/autoscaler.yaml its metrics.
# Prometheus must label the replicas' series with `namespace` and `pod`.
rules:
  custom:
    - name: {as: vkserve_queue_depth}
      seriesQuery: llamacpp:requests_deferred{namespace!="",pod!=""}
      resources: &pods
        overrides:
          namespace: {resource: namespace}
          pod: {resource: pod}
      metricsQuery: max by (<<.GroupBy>>) (avg_over_time(llamacpp:requests_deferred{<<.LabelMatchers>>}[1m]))
    - name: {as: vkserve_slot_usage}
      seriesQuery: llamacpp:requests_processing{namespace!="",pod!=""}
      resources: *pods
      metricsQuery: >-
        max by (<<.GroupBy>>)
        (avg_over_time(llamacpp:requests_processing{<<.LabelMatchers>>}[1m]) / vkserve:slots{<<.LabelMatchers>>})
