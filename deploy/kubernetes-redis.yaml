# A Redis for kubernetes.yaml, if you have none. It holds usage totals and finished answers, so it
# keeps a log of its writes on a volume. The password is REDIS_PASSWORD in the Secret `gateway`.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: redis
spec:
  serviceName: redis
  selector:
    matchLabels: { app.kubernetes.io/name: redis }
  template:
    metadata:
      labels: { app.kubernetes.io/name: redis }
    spec:
      automountServiceAccountToken: false
      securityContext: { runAsUser: 999, fsGroup: 999, runAsNonRoot: true }
      containers:
        - name: redis
          image: redis:7.4-alpine
          args:
            [--appendonly, "yes", --save, "", --requirepass, $(REDIS_PASSWORD),
             --maxmemory, 2gb, --maxmemory-policy, noeviction]
          env:
            - name: REDIS_PASSWORD
              valueFrom:
                secretKeyRef: { name: gateway, key: REDIS_PASSWORD }
          readinessProbe:
            tcpSocket: { port: 6379 }
          resources:
            requests: { cpu: 250m, memory: 3Gi } # rewriting the log takes memory too
          volumeMounts:
            - { name: data, mountPath: /data }
  volumeClaimTemplates:
    - metadata: { name: data }
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: { storage: 10Gi }
---
apiVersion: v1
kind: Service
metadata:
  name: redis
spec:
  selector: { app.kubernetes.io/name: redis }
  ports:
    - { name: redis, port: 6379 }
