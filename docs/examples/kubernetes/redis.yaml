apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: redis
spec:
  serviceName: redis
  selector:
    matchLabels: {app: redis}
  template:
    metadata:
      labels: {app: redis}
    spec:
      initContainers:
        - name: copy-module
          image: dq:0.3
          command: [install, -m, "755", /usr/local/lib/redis/modules/libdq.so, /modules/]
          volumeMounts:
            - {name: modules, mountPath: /modules}
      containers:
        - name: redis
          # For Valkey, take valkey/valkey:9.1-trixie, and valkey-cli below.
          image: redis:8.8-trixie
          args: [--loadmodule, /modules/libdq.so, --appendonly, "yes", --maxmemory, 1gb, --requirepass, $(REDISCLI_AUTH)]
          env:
            # kubectl create secret generic dq --from-literal=redis-password=... --from-literal=dashboard-password=...
            # The first goes into URLs, so use letters and digits.
            - name: REDISCLI_AUTH
              valueFrom:
                secretKeyRef: {name: dq, key: redis-password}
          readinessProbe:
            exec:
              command: [redis-cli, -e, DQ.QUEUES, "0"]
          livenessProbe:
            tcpSocket: {port: 6379}
          resources:
            limits: {memory: 2Gi}
          volumeMounts:
            - {name: modules, mountPath: /modules}
            - {name: data, mountPath: /data, subPath: redis}
      volumes:
        - {name: modules, emptyDir: {}}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 8Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: redis
spec:
  clusterIP: None
  selector: {app: redis}
  ports:
    - port: 6379
