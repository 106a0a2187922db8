# Needs prometheus-adapter, with the rules of ../prometheus-adapter.yaml. Without it the count stays at the minimum.
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: vkserve
spec:
  scaleTargetRef:
    apiVersion: apps/v1
    kind: Deployment
    name: vkserve
  minReplicas: 2
  maxReplicas: 8
  metrics:
    - type: Pods
      pods:
        metric:
          name: vkserve_queue_depth
        target:
          type: AverageValue
          averageValue: "4"
    # The queue is empty whenever there are just enough replicas, so by it alone they would be taken away again.
    - type: Pods
      pods:
        metric:
          name: vkserve_slot_usage
        target:
          type: AverageValue
          averageValue: 800m
  behavior:
    # A queue goes on growing while a new pod loads, and a pod that leaves takes its cache along.
    scaleUp:
      policies:
        - {type: Pods, value: 2, periodSeconds: 180}
    scaleDown:
      stabilizationWindowSeconds: 600
      policies:
        - {type: Pods, value: 1, periodSeconds: 300}
