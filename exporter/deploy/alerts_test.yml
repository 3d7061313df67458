# For `promtool test rules`. The series are made up, one sample a minute. Each
# test has series that must fire and look-alikes that must not.
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: port down
    input_series:
      - {series: 'rdma_port_state{instance="a", device="down", port="1"}', values: 4x4 1x20}
      - {series: 'rdma_port_state{instance="a", device="no_subnet_manager", port="1"}', values: 4x4 2x20}
      - {series: 'rdma_port_state{instance="a", device="blip", port="1"}', values: 4x7 1x2 4x20}
      - {series: 'rdma_port_state{instance="a", device="active_defer", port="1"}', values: 5x25}
      - {series: 'rdma_port_state{instance="a", device="active", port="1"}', values: 4x25}
    alert_rule_test:
      - {alertname: RDMAPortDown, eval_time: 9m}
      - alertname: RDMAPortDown
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: critical, instance: a, device: down, port: "1"}
            exp_annotations: {summary: down port 1 on a is not active.}
          - exp_labels: {severity: critical, instance: a, device: no_subnet_manager, port: "1"}
            exp_annotations: {summary: no_subnet_manager port 1 on a is not active.}

  - name: flapping
    input_series:
      - {series: 'rdma_port_state{instance="a", device="seen", port="1"}', values: 4x10 1 4 1 4 1 4x30}
      - {series: 'rdma_port_hw_stat{instance="a", device="seen", port="1", counter="link_downed"}', values: 0x10 1 1 2 2 3 3x30}
      - {series: 'rdma_port_state{instance="a", device="state_only", port="1"}', values: 4x10 1 4 1 4 1 4x30}
      - {series: 'rdma_port_hw_stat{instance="a", device="unseen_hw", port="1", counter="link_downed"}', values: 0x10 3x35}
      - {series: 'rdma_port_standard_stat_total{instance="a", device="unseen_ib", port="1", counter="link_downed"}', values: 7x10 10x35}
      - {series: 'rdma_port_state{instance="a", device="twice", port="1"}', values: 4x6 1 2 3 4 1 2 3 4x30}
      - {series: 'rdma_port_standard_stat_total{instance="a", device="twice", port="1", counter="link_downed"}', values: 0x6 1x3 2x35}
    alert_rule_test:
      - {alertname: RDMAPortFlapping, eval_time: 10m}
      - alertname: RDMAPortFlapping
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, device: seen, port: "1"}
            exp_annotations: {summary: seen port 1 on a went down 3 times or more in 15 minutes.}
          - exp_labels: {severity: warning, instance: a, device: state_only, port: "1"}
            exp_annotations: {summary: state_only port 1 on a went down 3 times or more in 15 minutes.}
          - exp_labels: {severity: warning, instance: a, device: unseen_hw, port: "1"}
            exp_annotations: {summary: unseen_hw port 1 on a went down 3 times or more in 15 minutes.}
          - exp_labels: {severity: warning, instance: a, device: unseen_ib, port: "1"}
            exp_annotations: {summary: unseen_ib port 1 on a went down 3 times or more in 15 minutes.}
      - {alertname: RDMAPortFlapping, eval_time: 35m}

  - name: rising errors
    input_series:
      - {series: 'rdma_port_standard_stat_total{instance="a", device="d", port="1", counter="symbol_error"}', values: 0+1x30}
      - {series: 'rdma_port_hw_stat{instance="a", device="d", port="1", counter="out_of_buffer"}', values: 0+50x30}
      - {series: 'rdma_port_hw_stat{instance="a", device="d", port="1", counter="ip4InDiscards"}', values: 0+2x30}
      # Errors that mlx5, bnxt_re and mana do not call so.
      - {series: 'rdma_port_hw_stat{instance="a", device="d", port="1", counter="rx_icrc_encapsulated"}', values: 0+1x30}
      - {series: 'rdma_port_hw_stat{instance="a", device="d", port="1", counter="req_remote_invalid_request"}', values: 0+1x30}
      - {series: 'rdma_port_hw_stat{instance="a", device="d", port="1", counter="res_exceed_max"}', values: 0+1x30}
      - {series: 'rdma_port_hw_stat{instance="a", device="d", port="1", counter="res_rx_no_perm"}', values: 0+1x30}
      - {series: 'rdma_port_hw_stat{instance="a", device="d", port="1", counter="res_irrq_oflow"}', values: 0+1x30}
      - {series: 'rdma_port_hw_stat{instance="a", device="d", port="1", counter="responder_oos"}', values: 0+1x30}
      - {series: 'rdma_port_hw_stat{instance="a", device="d", port="1", counter="responder_malformed_wqe"}', values: 0+1x30}
      # Old errors, one burst, a reset, and counters that are not errors.
      - {series: 'rdma_port_standard_stat_total{instance="a", device="d", port="1", counter="port_rcv_errors"}', values: 900x30}
      - {series: 'rdma_port_hw_stat{instance="a", device="d", port="1", counter="packet_seq_err"}', values: 0x17 5000x12}
      - {series: 'rdma_port_hw_stat{instance="a", device="d", port="1", counter="send_err"}', values: 80x17 0x12}
      - {series: 'rdma_port_standard_stat_total{instance="a", device="d", port="1", counter="port_xmit_data"}', values: 0+9000x30}
      - {series: 'rdma_port_hw_stat{instance="a", device="d", port="1", counter="ack_deferred"}', values: 0+10x30}
      - {series: 'rdma_port_hw_stat{instance="a", device="d", port="1", counter="req_cqe_flush_error"}', values: 0+10x30}
    alert_rule_test:
      - {alertname: RDMAPortErrorsRising, eval_time: 14m}
      - alertname: RDMAPortErrorsRising
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, device: d, port: "1", counter: symbol_error}
            exp_annotations: {summary: symbol_error of d port 1 on a keeps rising.}
          - exp_labels: {severity: warning, instance: a, device: d, port: "1", counter: out_of_buffer}
            exp_annotations: {summary: out_of_buffer of d port 1 on a keeps rising.}
          - exp_labels: {severity: warning, instance: a, device: d, port: "1", counter: ip4InDiscards}
            exp_annotations: {summary: ip4InDiscards of d port 1 on a keeps rising.}
          - exp_labels: {severity: warning, instance: a, device: d, port: "1", counter: rx_icrc_encapsulated}
            exp_annotations: {summary: rx_icrc_encapsulated of d port 1 on a keeps rising.}
          - exp_labels: {severity: warning, instance: a, device: d, port: "1", counter: req_remote_invalid_request}
            exp_annotations: {summary: req_remote_invalid_request of d port 1 on a keeps rising.}
          - exp_labels: {severity: warning, instance: a, device: d, port: "1", counter: res_exceed_max}
            exp_annotations: {summary: res_exceed_max of d port 1 on a keeps rising.}
          - exp_labels: {severity: warning, instance: a, device: d, port: "1", counter: res_rx_no_perm}
            exp_annotations: {summary: res_rx_no_perm of d port 1 on a keeps rising.}
          - exp_labels: {severity: warning, instance: a, device: d, port: "1", counter: res_irrq_oflow}
            exp_annotations: {summary: res_irrq_oflow of d port 1 on a keeps rising.}
          - exp_labels: {severity: warning, instance: a, device: d, port: "1", counter: responder_oos}
            exp_annotations: {summary: responder_oos of d port 1 on a keeps rising.}
          - exp_labels: {severity: warning, instance: a, device: d, port: "1", counter: responder_malformed_wqe}
            exp_annotations: {summary: responder_malformed_wqe of d port 1 on a keeps rising.}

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

  - name: unreadable
    input_series:
      - {series: 'rdma_device_scrape_success{instance="a", device="hung", collector="devices"}', values: 0x15}
      - {series: 'rdma_device_scrape_success{instance="a", device="unplugged", collector="devices"}', values: 1 1 0 stale}
      - {series: 'rdma_device_scrape_success{instance="a", device="fine", collector="devices"}', values: 1x15}
      - {series: 'rdma_scrape_success{instance="stuck", collector="devices"}', values: 0x15}
      - {series: 'rdma_kernel_supported{instance="stuck"}', values: 1x15}
      - {series: 'rdma_scrape_success{instance="no_rdma", collector="devices"}', values: 0x15}
      - {series: 'rdma_kernel_supported{instance="no_rdma"}', values: 0x15}
    alert_rule_test:
      - {alertname: RDMADeviceUnreadable, eval_time: 9m}
      - alertname: RDMADeviceUnreadable
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, device: hung, collector: devices}
            exp_annotations: {summary: The devices collector cannot read hung on a. rdma_device_scrape_error shows why.}
      - alertname: RDMAHostUnreadable
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: warning, instance: stuck, collector: devices}
            exp_annotations: {summary: The devices collector cannot list the RDMA devices of stuck.}
