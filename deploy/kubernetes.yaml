# Kubernetes 1.30 or later. Needs your image, a Redis (see kubernetes-redis.yaml), and the Secret
# and ConfigMap `gateway`.
# See docs/guides/deployment.md.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: gateway
spec:
  strategy:
    rollingUpdate: { maxUnavailable: 0, maxSurge: 1 }
  selector:
    matchLabels: { app.kubernetes.io/name: gateway }
  template:
    metadata:
      labels: { app.kubernetes.io/name: gateway }
    spec:
      terminationGracePeriodSeconds: 135 # preStop, the drain, and time for the last writes
      automountServiceAccountToken: false
      enableServiceLinks: false
      shareProcessNamespace: true # the pod's pause process is then an init for MCP's children
      securityContext:
        runAsNonRoot: true
        seccompProfile: { type: RuntimeDefault }
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: { app.kubernetes.io/name: gateway }
      containers:
        - name: gateway
          image: registry.example.com/llm-stream-gateway:0.1.0
          ports:
            - { name: http, containerPort: 8080 }
          envFrom:
            - secretRef: { name: gateway }
          env:
            - name: GATEWAY_CONFIG
              value: /etc/gateway/gateway.toml
            - name: GATEWAY__SERVER__DRAIN_SECONDS
              value: "120"
            # By name too, so that a pod cannot start on a store of its own by accident.
            - name: GATEWAY__STREAMS__STORE
              valueFrom:
                secretKeyRef: { name: gateway, key: GATEWAY__STREAMS__STORE }
          # A new pod must reach Redis once, so a rollout with a wrong address stops here.
          startupProbe:
            httpGet: { path: /readyz, port: http }
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 60
          # Not /readyz: it fails on every pod at once while Redis is away, though they still serve.
          # The drain needs no probe, since a terminating pod leaves its Service anyway.
          readinessProbe:
            httpGet: { path: /healthz, port: http }
            periodSeconds: 5
            timeoutSeconds: 3
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          # Routes to the pod take a moment to go, and from SIGTERM on it refuses new streams.
          lifecycle:
            preStop:
              sleep: { seconds: 5 }
          resources:
            requests: { cpu: 500m, memory: 1Gi }
            limits: { memory: 2Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: tmp, mountPath: /tmp } # workers share their metrics here
            - { name: config, mountPath: /etc/gateway, readOnly: true }
      volumes:
        - name: config
          configMap: { name: gateway }
        - name: tmp
          emptyDir: {}
---
apiVersion: v1
kind: Service
metadata:
  name: gateway
spec:
  selector: { app.kubernetes.io/name: gateway }
  ports:
    - { name: http, port: 80, targetPort: http }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: gateway
spec:
  maxUnavailable: 1
  selector:
    matchLabels: { app.kubernetes.io/name: gateway }
---
# A core is busy long before it is full, so CPU says little. This needs a custom metrics adapter,
# such as prometheus-adapter, that serves the gateway's metric for each pod.
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: gateway
spec:
  scaleTargetRef:
    apiVersion: apps/v1
    kind: Deployment
    name: gateway
  minReplicas: 2
  maxReplicas: 10
  metrics:
    - type: Pods
      pods:
        metric:
          name: gateway_loop_lag_seconds
        target:
          type: AverageValue
          averageValue: 20m # 20 ms, a tenth of the lag at which new streams are refused
