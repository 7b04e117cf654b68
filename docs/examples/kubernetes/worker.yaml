apiVersion: apps/v1
kind: Deployment
metadata:
  name: orders
spec:
  selector:
    matchLabels: {app: orders}
  template:
    metadata:
      labels: {app: orders}
    spec:
      terminationGracePeriodSeconds: 45
      initContainers:
        # It starts before dq work, and stops after it.
        - name: application
          image: orders:1.0
          restartPolicy: Always
      containers:
        - name: dq-work
          image: dq:0.3
          command: [dq]
          args: [work, orders, --concurrency, "16", --grace, 25s, --probe, "0.0.0.0:9738", --post, "http://127.0.0.1:8080/close"]
          env:
            - name: REDIS_PASSWORD
              valueFrom:
                secretKeyRef: {name: dq, key: redis-password}
            - {name: REDIS_URL, value: "redis://:$(REDIS_PASSWORD)@redis"}
          livenessProbe:
            httpGet: {path: /healthz, port: 9738}
          resources:
            requests: {cpu: 100m, memory: 64Mi}
