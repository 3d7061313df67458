# For `promtool test rules`. The series are made up, one sample a minute, for what
# the test adapter's cards cannot play or would take too long over. The other cases
# run on real scrapes, in cmd/rdmanl-exporter/alerts_test.go.
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: a page lasts for a day
    input_series:
      - {series: 'rdma_port_state{instance="a", device="d", port="1"}', values: 4 1x1500}
    alert_rule_test:
      - alertname: RDMAPortDown
        eval_time: 23h
        exp_alerts:
          - exp_labels: {severity: critical, instance: a, device: d, port: "1"}
            exp_annotations: {summary: d port 1 on a was active and no longer is.}
      - {alertname: RDMAPortDown, eval_time: 25h}

  - name: flapping without a counter
    input_series:
      - {series: 'rdma_port_state{instance="a", device="thrice", port="1"}', values: 4x10 1 4 1 4 1 4x30}
      - {series: 'rdma_port_state{instance="a", device="twice", port="1"}', values: 4x6 1 2 3 4 1 2 3 4x30}
      - {series: 'rdma_port_state{instance="a", device="vf", port="1"}', values: 4x10 1 4 1 4 1 4x30}
      - {series: 'rdma_device_pci_info{instance="a", device="vf", pf_address="0000:3b:00.0"}', values: 1x45}
    alert_rule_test:
      - alertname: RDMAPortFlapping
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, device: thrice, port: "1"}
            exp_annotations: {summary: thrice port 1 on a went down 3 times or more in 15 minutes.}
      - {alertname: RDMAPortFlapping, eval_time: 35m}

  - name: a switchdev port whose function comes and goes
    input_series:
      - {series: 'rdma_device_unused_ports{instance="a", device="d"}', values: 250x16}
      - {series: 'rdma_port_state{instance="a", device="d", port="2"}', values: 4 1 stale 4 1 stale 4 1 stale 4x7}
      - {series: 'rdma_port_state{instance="a", device="d", port="3"}', values: 4 1 4 1 4 1 4x10}
    alert_rule_test:
      - alertname: RDMAPortFlapping
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, device: d, port: "3"}
            exp_annotations: {summary: d port 3 on a went down 3 times or more in 15 minutes.}

  - name: fewer lanes at the same rate
    input_series:
      - {series: 'rdma_port_info{instance="a", device="ib", port="1", link_layer="infiniband"}', values: 1x15}
      - {series: 'rdma_port_rate_bytes_per_second{instance="a", device="ib", port="1"}', values: 100x15}
      - {series: 'rdma_port_lanes{instance="a", device="ib", port="1"}', values: 4x2 2x12}
      - {series: 'rdma_port_info{instance="a", device="roce", port="1", link_layer="ethernet"}', values: 1x15}
      - {series: 'rdma_port_rate_bytes_per_second{instance="a", device="roce", port="1"}', values: 100x15}
      - {series: 'rdma_port_lanes{instance="a", device="roce", port="1"}', values: 4x2 2x12}
    alert_rule_test:
      - alertname: RDMALinkSlower
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: critical, instance: a, device: ib, port: "1"}
            exp_annotations: {summary: The link of ib port 1 on a is slower or narrower than it was.}

  - name: the exporter comes back with another target label
    input_series:
      - {series: 'rdma_port_state{instance="a", pod="old", device="down", port="1"}', values: 4x2 stale}
      - {series: 'rdma_port_state{instance="a", pod="new", device="down", port="1"}', values: _x4 1x12}
      - {series: 'rdma_port_rate_bytes_per_second{instance="a", pod="old", device="slower", port="1"}', values: 100x2 stale}
      - {series: 'rdma_port_rate_bytes_per_second{instance="a", pod="new", device="slower", port="1"}', values: _x4 50x12}
      - {series: 'rdma_port_lanes{instance="a", pod="old", device="narrower", port="1"}', values: 4x2 stale}
      - {series: 'rdma_port_lanes{instance="a", pod="new", device="narrower", port="1"}', values: _x4 2x12}
      - {series: 'rdma_port_info{instance="a", pod="new", device="narrower", port="1", link_layer="infiniband"}', values: _x4 1x12}
      - {series: 'rdma_port_rate_bytes_per_second{instance="a", pod="old", device="upgraded", port="1"}', values: 100x2 stale}
      - {series: 'rdma_port_rate_bytes_per_second{instance="a", pod="new", device="upgraded", port="1"}', values: _x4 200x12}
      - {series: 'rdma_port_lanes{instance="a", pod="old", device="upgraded", port="1"}', values: 4x2 stale}
      - {series: 'rdma_port_lanes{instance="a", pod="new", device="upgraded", port="1"}', values: _x4 2x12}
      - {series: 'rdma_port_info{instance="a", pod="new", device="upgraded", port="1", link_layer="infiniband"}', values: _x4 1x12}
    alert_rule_test:
      - alertname: RDMAPortDown
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: critical, instance: a, pod: new, device: down, port: "1"}
            exp_annotations: {summary: down port 1 on a was active and no longer is.}
      - alertname: RDMALinkSlower
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: critical, instance: a, pod: new, device: slower, port: "1"}
            exp_annotations: {summary: The link of slower port 1 on a is slower or narrower than it was.}
          - exp_labels: {severity: critical, instance: a, pod: new, device: narrower, port: "1"}
            exp_annotations: {summary: The link of narrower port 1 on a is slower or narrower than it was.}

  - name: a representor repeats its uplink's rate
    input_series:
      - {series: 'rdma_port_rate_bytes_per_second{instance="a", device="d", port="1"}', values: 100x2 50x12}
      - {series: 'rdma_port_rate_bytes_per_second{instance="a", device="d", port="2"}', values: 100x2 50x12}
      - {series: 'rdma_port_info{instance="a", device="d", port="1"}', values: 1x15}
      - {series: 'rdma_port_info{instance="a", device="d", port="2"}', values: 1x15}
      - {series: 'rdma_port_uplink{instance="a", device="d", port="2"}', values: 1x15}
    alert_rule_test:
      - alertname: RDMALinkSlower
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: critical, instance: a, device: d, port: "2"}
            exp_annotations: {summary: The link of d port 2 on a is slower or narrower than it was.}

  - name: a bond loses its standby
    input_series:
      - {series: 'rdma_port_bond_member_up{instance="a", device="d", port="1", bond="b", member="e0"}', values: 1x15}
      - {series: 'rdma_port_bond_member_up{instance="a", device="d", port="1", bond="b", member="e1"}', values: 1x2 0x12}
    alert_rule_test:
      - alertname: RDMABondMemberDown
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, device: d, port: "1", bond: b, member: e1}
            exp_annotations: {summary: "e1 of b, below d on a, is down."}

  - name: resource near its limit
    input_series:
      - {series: 'rdma_resource_used{instance="a", device="d", resource="mr"}', values: 950x15}
      - {series: 'rdma_resource_limit{instance="a", device="d", resource="mr"}', values: 1000x15}
      - {series: 'rdma_resource_used{instance="a", device="d", resource="cq"}', values: 900x15}
      - {series: 'rdma_resource_limit{instance="a", device="d", resource="cq"}', values: 1000x15}
      - {series: 'rdma_resource_used{instance="a", device="d", resource="cm_id"}', values: 99999x15}
    alert_rule_test:
      - {alertname: RDMAResourceNearLimit, eval_time: 9m}
      - alertname: RDMAResourceNearLimit
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, device: d, resource: mr}
            exp_annotations: {summary: d on a uses 95% of its mr limit.}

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
    alert_rule_test:
      - {alertname: RDMAQPCountGrowing, eval_time: 70m}
      - alertname: RDMAQPCountGrowing
        eval_time: 110m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, device: leak, resource: qp}
            exp_annotations: {summary: The number of QPs on leak of a has grown for over an hour. rdma_owner_queue_pairs shows whose they are.}
          - exp_labels: {severity: warning, instance: a, device: leak_under_load, resource: qp}
            exp_annotations: {summary: The number of QPs on leak_under_load of a has grown for over an hour. rdma_owner_queue_pairs shows whose they are.}

  - name: a reboot into a kernel without RDMA
    input_series:
      - {series: 'rdma_device_pci_info{instance="a", device="d", pci_address="0000:3b:00.0"}', values: 1 stale}
      - {series: 'rdma_scrape_success{instance="a", collector="devices"}', values: 1 0x15}
      - {series: 'rdma_kernel_supported{instance="a"}', values: 1 0x15}
    alert_rule_test:
      - {alertname: RDMAHostUnreadable, eval_time: 12m}
      - alertname: RDMADeviceVanished
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: critical, instance: a, device: d, pci_address: "0000:3b:00.0"}
            exp_annotations: {summary: "d (0000:3b:00.0) has vanished from a."}
