apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: orders
spec:
  scaleTargetRef:
    name: orders
  minReplicaCount: 1
  maxReplicaCount: 20
  triggers:
    - type: prometheus
      metadata:
        serverAddress: http://prometheus:9090
        query: sum(dq_jobs{queue="orders",state=~"due|leased"}) * (1 - max(dq_paused{queue="orders"}))
        threshold: "16"
        # The metric is absent during an outage, which must not read as an empty queue.
        ignoreNullValues: "false"
