apiVersion: apps/v1
kind: Deployment
metadata:
  name: dq-serve
spec:
  selector:
    matchLabels: {app: dq-serve}
  template:
    metadata:
      labels: {app: dq-serve}
    spec:
      containers:
        - name: dq-serve
          image: dq:0.3
          command: [dq]
          args: [serve, --listen, "0.0.0.0:9737"]
          env:
            - name: REDIS_PASSWORD
              valueFrom:
                secretKeyRef: {name: dq, key: redis-password}
            - {name: REDIS_URL, value: "redis://:$(REDIS_PASSWORD)@redis"}
            - name: DQ_PASSWORD
              valueFrom:
                secretKeyRef: {name: dq, key: dashboard-password}
          livenessProbe:
            httpGet: {path: /healthz, port: 9737}
          resources:
            requests: {cpu: 100m, memory: 64Mi}
---
apiVersion: v1
kind: Service
metadata:
  name: dq-serve
  labels: {app: dq-serve}
spec:
  selector: {app: dq-serve}
  ports:
    - {name: http, port: 9737}
