# Clients use this Service.
apiVersion: v1
kind: Service
metadata:
  name: vkserve
spec:
  selector:
    app.kubernetes.io/name: vkserve-haproxy
  ports:
    - {name: http, port: 8080, targetPort: http}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: vkserve-haproxy
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: vkserve-haproxy
  template:
    metadata:
      labels:
        app.kubernetes.io/name: vkserve-haproxy
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "8404"
    spec:
      # The image stops on SIGUSR1, at which HAProxy lets the answers under way finish.
      terminationGracePeriodSeconds: 170
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 99
        runAsGroup: 99
        seccompProfile:
          type: RuntimeDefault
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: vkserve-haproxy
      containers:
        - name: haproxy
          # Before 3.0, two HAProxy pods would send one conversation to different replicas.
          image: haproxy:3.0-alpine
          args: [-f, /etc/haproxy/haproxy.cfg, -f, /etc/haproxy/replicas-dns.cfg]
          env:
            - name: NAMESPACE
              valueFrom:
                fieldRef:
                  fieldPath: metadata.namespace
            - name: FLEET_REPLICAS
              value: vkserve-replicas.$(NAMESPACE).svc.cluster.local:8080
            - name: FLEET_STATUS_BIND
              value: ":8404"
          ports:
            - {name: http, containerPort: 8080}
            - {name: status, containerPort: 8404}
          readinessProbe:
            httpGet: {path: /health, port: status}
            # Time for the first look-up of the replicas.
            initialDelaySeconds: 3
            periodSeconds: 5
          livenessProbe:
            httpGet: {path: /health, port: status}
            timeoutSeconds: 5
          lifecycle:
            # Accepts connections until every node has stopped sending them.
            preStop:
              exec:
                command: [sleep, "10"]
          resources:
            requests:
              cpu: 250m
              memory: 512Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: config, mountPath: /etc/haproxy, readOnly: true}
      volumes:
        - name: config
          configMap:
            name: vkserve-haproxy
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: vkserve-haproxy
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: vkserve-haproxy
