apiVersion: apps/v1
kind: Deployment
metadata:
  name: vkserve
spec:
  # The autoscaler sets the number of replicas.
  selector:
    matchLabels:
      app.kubernetes.io/name: vkserve
  strategy:
    rollingUpdate:
      # An extra pod would wait for ever in a cluster without a spare GPU.
      maxSurge: 0
      maxUnavailable: 1
  # Time for a ready pod to appear in DNS, before the next one leaves it.
  minReadySeconds: 35
  progressDeadlineSeconds: 2100
  template:
    metadata:
      labels:
        app.kubernetes.io/name: vkserve
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "8080"
    spec:
      # The pause before the signal, VKSERVE_DRAIN_TIMEOUT, and time for the last step.
      terminationGracePeriodSeconds: 170
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile:
          type: RuntimeDefault
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: vkserve
      containers:
        - name: vkserve
          image: vkserve
          envFrom:
            - configMapRef:
                name: vkserve
            # For LLAMA_API_KEY and HF_TOKEN.
            - secretRef:
                name: vkserve
                optional: true
          ports:
            - name: http
              containerPort: 8080
          # Allows 30 minutes to download and load the model.
          startupProbe:
            httpGet: {path: /health, port: http}
            periodSeconds: 5
            failureThreshold: 360
          readinessProbe:
            httpGet: {path: /health, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          # Lenient, as a restart loses the cache, and the server exits by itself when its GPU fails.
          livenessProbe:
            httpGet: {path: /health, port: http}
            periodSeconds: 20
            timeoutSeconds: 10
            failureThreshold: 6
          lifecycle:
            # Serves on until HAProxy has seen the pod leave DNS, whose answers are cached for up to 30 seconds.
            preStop:
              exec:
                command: [sleep, "35"]
          resources:
            requests:
              cpu: "2"
              memory: 4Gi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: models, mountPath: /models}
            - {name: cache, mountPath: /cache}
      volumes:
        - {name: models, emptyDir: {}}
        - {name: cache, emptyDir: {}}
---
# Headless, so that HAProxy gets each ready pod's address and chooses among them itself.
apiVersion: v1
kind: Service
metadata:
  name: vkserve-replicas
spec:
  clusterIP: None
  selector:
    app.kubernetes.io/name: vkserve
  ports:
    - {name: http, port: 8080, targetPort: http}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: vkserve
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: vkserve
