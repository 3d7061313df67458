# For `promtool test rules`. The series are made up, one sample a minute, for what
# the test adapter's cards cannot play or would take too long over. The other cases
# run on real scrapes, in cmd/rdmanl-exporter.
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: a kind of a later release
    input_series:
      - {series: 'rdma_problem{instance="a", device="d", kind="new", severity="critical"}', values: 1x6}
    alert_rule_test:
      - alertname: RDMAProblem
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: critical, instance: a, device: d, kind: new}
            exp_annotations: {summary: "d has the problem new on a. The exporter's log says what to do."}

  - name: a page that rests on the past lasts for a day
    input_series:
      - {series: 'rdma_link_active{instance="a", device="d", port="1"}', values: 1 0x1500}
    promql_expr_test:
      - expr: &firing count by (alertname, severity, device) (ALERTS{alertstate="firing"})
        eval_time: 23h
        exp_samples: [{labels: '{alertname="RDMAPortDown", severity="critical", device="d"}', value: 1}]
      - {expr: *firing, eval_time: 25h}

  - name: flapping without a counter
    input_series:
      - {series: 'rdma_link_active{instance="a", device="thrice", port="1"}', values: 1x10 0 1 0 1 0 1x30}
      - {series: 'rdma_link_active{instance="a", device="twice", port="1"}', values: 1x10 0 1 0 1x32}
    promql_expr_test:
      - expr: *firing
        eval_time: 16m
        exp_samples: [{labels: '{alertname="RDMAPortFlapping", severity="warning", device="thrice"}', value: 1}]
      - {expr: *firing, eval_time: 35m}

  - name: the exporter comes back with another target label
    input_series:
      - {series: 'rdma_link_active{instance="a", pod="old", device="down", port="1"}', values: 1x2 stale}
      - {series: 'rdma_link_active{instance="a", pod="new", device="down", port="1"}', values: _x4 0x12}
      - {series: 'rdma_link_active{instance="a", pod="old", device="slower", port="1"}', values: 1x2 stale}
      - {series: 'rdma_link_active{instance="a", pod="new", device="slower", port="1"}', values: _x4 1x12}
      - {series: 'rdma_port_rate_bytes_per_second{instance="a", pod="old", device="slower", port="1"}', values: 100x2 stale}
      - {series: 'rdma_port_rate_bytes_per_second{instance="a", pod="new", device="slower", port="1"}', values: _x4 50x12}
    promql_expr_test:
      - expr: *firing
        eval_time: 12m
        exp_samples:
          - {labels: '{alertname="RDMAPortDown", severity="critical", device="down"}', value: 1}
          - {labels: '{alertname="RDMALinkSlower", severity="critical", device="slower"}', value: 1}

  - name: a reboot into a kernel without RDMA
    input_series:
      - {series: 'rdma_link_active{instance="a", device="d", port="1", pci_address="0000:3b:00.0"}', values: 1 stale}
      - {series: 'rdma_problems{instance="a", severity="warning"}', values: 0x16}
      - {series: 'rdma_scrape_success{instance="a", collector="devices"}', values: 1 0x15}
      - {series: 'rdma_kernel_supported{instance="a"}', values: 1 0x15}
    promql_expr_test:
      - expr: *firing
        eval_time: 12m
        exp_samples: [{labels: '{alertname="RDMADeviceVanished", severity="critical", device="d"}', value: 1}]

  - name: growing QP count
    input_series:
      - {series: 'rdma_resource_used{instance="a", device="leak", resource="qp"}', values: 10+5x120}
      - {series: 'rdma_resource_used{instance="a", device="leak", resource="mr"}', values: 10+5x120}
      - series: 'rdma_resource_used{instance="a", device="leak_under_load", resource="qp"}'
        values: 0 900x8 50 900x8 100 900x8 150 900x8 200 900x8 250 900x8 300 900x8 350 900x8 400 900x8 450 900x8 500 900x8 550 900x8 600
      - {series: 'rdma_resource_used{instance="a", device="job_starts", resource="qp"}', values: 10x50 5000x70}
      - {series: 'rdma_resource_used{instance="a", device="ramp_up", resource="qp"}', values: 10x40 10+100x20 2010x60}
      - {series: 'rdma_resource_used{instance="a", device="jobs_free_theirs", resource="qp"}', values: 0+50x29 0+50x29 0+50x29 0+50x30}
      - {series: 'rdma_resource_used{instance="a", device="trickle", resource="qp"}', values: 10+1x120}
    promql_expr_test:
      - {expr: *firing, eval_time: 70m}
      - expr: *firing
        eval_time: 110m
        exp_samples:
          - {labels: '{alertname="RDMAQPCountGrowing", severity="warning", device="leak"}', value: 1}
          - {labels: '{alertname="RDMAQPCountGrowing", severity="warning", device="leak_under_load"}', value: 1}
