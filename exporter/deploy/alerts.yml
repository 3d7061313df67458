groups:
  - name: rdma
    rules:
      # State 4 is active. To silence a port that has no cable, exclude its device.
      - alert: RDMAPortDown
        expr: rdma_port_state < 4
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.device }} port {{ $labels.port }} on {{ $labels.instance }} is not active."

      # resets counts the falls of the state. link_downed, where the driver has it,
      # also counts those that are over before the next scrape.
      - alert: RDMAPortFlapping
        expr: |
          resets(rdma_port_state[15m]) >= 3
          or sum without (counter) (increase(rdma_port_standard_stat_total{counter="link_downed"}[15m])) >= 3
          or sum without (counter) (increase(rdma_port_hw_stat{counter="link_downed"}[15m])) >= 3
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.device }} port {{ $labels.port }} on {{ $labels.instance }} went down 3 times or more in 15 minutes."

      # Each driver has its own names for errors. rxe's ack_deferred is none, and
      # flush errors come with every disconnection.
      - alert: RDMAPortErrorsRising
        expr: |
          rate(rdma_port_standard_stat_total{counter=~".*(error|discards|dropped).*"}[5m]) > 0
          or rate(rdma_port_hw_stat{
            counter=~"(?i).*(err|discard|drop|exceed|timeout|invalid|malformed|icrc|no_perm|oflow|_oos|out.of.(buffer|seq|order)).*",
            counter!~"ack_deferred|.*flush.*"
          }[5m]) > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.counter }} of {{ $labels.device }} port {{ $labels.port }} on {{ $labels.instance }} keeps rising."

      - alert: RDMAResourceNearLimit
        expr: rdma_resource_used / rdma_resource_limit > 0.9
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.device }} on {{ $labels.instance }} uses {{ $value | humanizePercentage }} of its {{ $labels.resource }} limit."

      # The lowest count of each quarter of an hour rises four times running, by
      # 100 or more in all. A job that starts is one step, and one that frees its
      # QPs keeps the lowest count flat.
      - alert: RDMAQPCountGrowing
        expr: |
          min_over_time(rdma_resource_used{resource="qp"}[15m]) - min_over_time(rdma_resource_used{resource="qp"}[15m] offset 60m) >= 100
          and min_over_time(rdma_resource_used{resource="qp"}[15m]) > min_over_time(rdma_resource_used{resource="qp"}[15m] offset 15m)
          and min_over_time(rdma_resource_used{resource="qp"}[15m] offset 15m) > min_over_time(rdma_resource_used{resource="qp"}[15m] offset 30m)
          and min_over_time(rdma_resource_used{resource="qp"}[15m] offset 30m) > min_over_time(rdma_resource_used{resource="qp"}[15m] offset 45m)
          and min_over_time(rdma_resource_used{resource="qp"}[15m] offset 45m) > min_over_time(rdma_resource_used{resource="qp"}[15m] offset 60m)
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "The number of QPs on {{ $labels.device }} of {{ $labels.instance }} has grown for over an hour. rdma_owner_queue_pairs shows whose they are."

      # The rules above are blind to what cannot be read.
      - alert: RDMADeviceUnreadable
        expr: rdma_device_scrape_success == 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "The {{ $labels.collector }} collector cannot read {{ $labels.device }} on {{ $labels.instance }}. rdma_device_scrape_error shows why."

      - alert: RDMAHostUnreadable
        expr: rdma_scrape_success == 0 unless ignoring (collector) rdma_kernel_supported == 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "The {{ $labels.collector }} collector cannot list the RDMA devices of {{ $labels.instance }}."
