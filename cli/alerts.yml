# Prometheus rules for the metrics of `dq serve`. Name this file under `rule_files`.
# `dq_problem` has a series for each problem that `dq ls` reports, so the two always agree.
# `keep_firing_for` outlasts an outage of Redis that is too short for DQUnreachable.
groups:
  - name: dq
    rules:
      - alert: DQServeDown
        expr: absent(dq_up)
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "dq serve is not scraped, so no other DQ alert can fire"

      - alert: DQUnreachable
        expr: dq_up == 0 or dq_readable == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "Redis is away, or a queue cannot be read: run dq ls"

      - alert: DQNoConsumers
        expr: dq_problem{problem="no_consumers"}
        for: 1m
        keep_firing_for: 3m
        labels: { severity: critical }
        annotations:
          summary: "Jobs are due in {{ $labels.queue }}, and nothing takes them"

      - alert: DQFailing
        expr: dq_problem{problem="failing"}
        for: 30s
        keep_firing_for: 3m
        labels: { severity: critical }
        annotations:
          summary: "Deliveries in {{ $labels.queue }} are failing: run dq errors"

      - alert: DQFull
        expr: dq_problem{problem="full"}
        for: 1m
        keep_firing_for: 3m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.queue }} is at its maxlen, and rejects pushes"

      - alert: DQBacklogGrowing
        expr: dq_problem{problem="behind"}
        for: 10m
        keep_firing_for: 3m
        labels: { severity: warning }
        annotations:
          summary: "Due jobs in {{ $labels.queue }} wait for more than a minute"

      - alert: DQGroupBehind
        expr: dq_problem{problem="group_behind"}
        for: 10m
        keep_firing_for: 3m
        labels: { severity: warning }
        annotations:
          summary: "A group in {{ $labels.queue }} is more than a minute behind: dq ls names it"

      - alert: DQDeadJobs
        expr: dq_problem{problem="dead_jobs"}
        for: 1m
        keep_firing_for: 3m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.queue }} has dead jobs: run dq errors"

      - alert: DQSeriesFailing
        expr: dq_problem{problem="series_failed"}
        keep_firing_for: 3m
        labels: { severity: warning }
        annotations:
          summary: "A series in {{ $labels.queue }} has failed in the last day: run dq jobs with --error '*'"

      - alert: DQJobHung
        expr: dq_problem{problem="hung"}
        for: 1m
        keep_firing_for: 3m
        labels: { severity: warning }
        annotations:
          summary: "A job in {{ $labels.queue }} has run for ten leases: run dq jobs with --state leased"

      - alert: DQParkedMembers
        expr: dq_problem{problem="parked"}
        for: 1m
        keep_firing_for: 3m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.queue }} has members whose score is no time, so they will never run"

      - alert: DQStranded
        expr: dq_problem{problem="stranded"}
        for: 1m
        keep_firing_for: 3m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.queue }} has jobs outside its partitions, which no worker pops: run dq ls"

      - alert: DQPauseForgotten
        expr: dq_problem{problem="paused"}
        for: 1h
        keep_firing_for: 3m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.queue }} has been paused for an hour, with no end: run dq resume"
