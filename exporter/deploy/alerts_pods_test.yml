# For `promtool test rules`: devices that move between network namespaces. The series
# are made up, one sample a minute. A series with a netns label comes from --netns.all.
# cmd/rdmanl-exporter/netns_test.go runs the rules on scrapes of real moves.
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: a card goes into a pod and comes back, and a VF is removed meanwhile
    input_series:
      - {series: 'rdma_scrape_success{instance="a", collector="devices"}', values: 1x30}
      - {series: 'rdma_netns_exclusive{instance="a"}', values: 1x30}
      - {series: 'rdma_devices{instance="a"}', values: 2x2 1 0x10 1x15}
      - {series: 'rdma_device_pci_info{instance="a", device="d", pci_address="3b"}', values: 1x2 stale _x11 1x15}
      - {series: 'rdma_device_elsewhere{instance="a", device="d"}', values: _x3 1x11 stale}
      - {series: 'rdma_device_pci_info{instance="a", device="vf", pci_address="3c", pf_address="3b"}', values: 1x3 stale}
    promql_expr_test:
      - expr: &firing count by (alertname, device, netns, pci_address) (ALERTS{alertstate="firing"})
        eval_time: 14m
      - expr: *firing
        eval_time: 30m

  - name: a card and a software device are renamed in a pod
    input_series:
      - {series: 'rdma_scrape_success{instance="a", collector="devices"}', values: 1x30}
      - {series: 'rdma_netns_exclusive{instance="a"}', values: 1x30}
      - {series: 'rdma_devices{instance="a"}', values: 2x2 0x27}
      - {series: 'rdma_device_pci_info{instance="a", device="d", pci_address="3b"}', values: 1x2 stale}
      - {series: 'rdma_device_info{instance="a", device="rxe0", node_guid="01"}', values: 1x2 stale}
      - {series: 'rdma_device_elsewhere{instance="a", device="net1"}', values: _x3 1x27}
      - {series: 'rdma_device_elsewhere{instance="a", device="net2"}', values: _x3 1x27}
    promql_expr_test:
      - expr: *firing
        eval_time: 14m

  - name: a card is renamed in a pod, and another takes its name
    input_series:
      - {series: 'rdma_scrape_success{instance="a", collector="devices"}', values: 1x30}
      - {series: 'rdma_netns_exclusive{instance="a"}', values: 1x30}
      - {series: 'rdma_devices{instance="a"}', values: 2x2 1x27}
      - {series: 'rdma_device_pci_info{instance="a", device="d", pci_address="3b"}', values: 1x2 stale}
      - {series: 'rdma_device_pci_info{instance="a", device="e", pci_address="5e"}', values: 1x2 stale}
      - {series: 'rdma_device_pci_info{instance="a", device="d", pci_address="5e"}', values: _x3 1x27}
      - {series: 'rdma_device_elsewhere{instance="a", device="net1"}', values: _x3 1x27}
    promql_expr_test:
      - expr: *firing
        eval_time: 14m

  - name: one card vanishes as another goes into a pod
    input_series:
      - {series: 'rdma_scrape_success{instance="a", collector="devices"}', values: 1x30}
      - {series: 'rdma_netns_exclusive{instance="a"}', values: 1x30}
      - {series: 'rdma_devices{instance="a"}', values: 2x2 0x27}
      - {series: 'rdma_device_pci_info{instance="a", device="moved", pci_address="3b"}', values: 1x2 stale}
      - {series: 'rdma_device_pci_info{instance="a", device="lost", pci_address="5e"}', values: 1x2 stale}
      - {series: 'rdma_device_elsewhere{instance="a", device="moved"}', values: _x3 1x27}
    promql_expr_test:
      - expr: *firing
        eval_time: 14m
        exp_samples:
          - {labels: '{alertname="RDMADeviceVanished", device="lost", pci_address="5e"}', value: 1}

  - name: a card vanishes after another was renamed in a pod, and VFs go on moving
    input_series:
      - {series: 'rdma_scrape_success{instance="a", collector="devices"}', values: 1x30}
      - {series: 'rdma_netns_exclusive{instance="a"}', values: 1x30}
      - {series: 'rdma_devices{instance="a"}', values: 2x2 1 0x26}
      - {series: 'rdma_device_pci_info{instance="a", device="lost", pci_address="5e"}', values: 1x2 stale}
      - {series: 'rdma_device_pci_info{instance="a", device="vf", pci_address="3c", pf_address="3b"}', values: 1x3 stale}
      - {series: 'rdma_device_elsewhere{instance="a", device="net1"}', values: 1x30}
      - {series: 'rdma_device_elsewhere{instance="a", device="net2"}', values: _x4 1x26}
    promql_expr_test:
      - expr: *firing
        eval_time: 14m
        exp_samples:
          - {labels: '{alertname="RDMADeviceVanished", device="lost", pci_address="5e"}', value: 1}

  - name: a card vanishes while a pod has a device of its name
    input_series:
      - {series: 'rdma_scrape_success{instance="a", collector="devices"}', values: 1x30}
      - {series: 'rdma_netns_exclusive{instance="a"}', values: 1x30}
      - {series: 'rdma_devices{instance="a"}', values: 1x2 0x27}
      - {series: 'rdma_device_pci_info{instance="a", device="d", pci_address="3b"}', values: 1x2 stale}
      - {series: 'rdma_device_elsewhere{instance="a", device="d"}', values: 1x30}
    promql_expr_test:
      - expr: *firing
        eval_time: 14m
        exp_samples:
          - {labels: '{alertname="RDMADeviceVanished", device="d", pci_address="3b"}', value: 1}

  - name: a card vanishes, and a VF takes its name into a pod
    input_series:
      - {series: 'rdma_scrape_success{instance="a", collector="devices"}', values: 1x30}
      - {series: 'rdma_netns_exclusive{instance="a"}', values: 1x30}
      - {series: 'rdma_devices{instance="a"}', values: 2x2 1 0x26}
      - {series: 'rdma_device_pci_info{instance="a", device="d", pci_address="3b"}', values: 1x2 stale}
      - {series: 'rdma_device_pci_info{instance="a", device="vf", pci_address="5f", pf_address="5e"}', values: 1x2 stale}
      - {series: 'rdma_device_pci_info{instance="a", device="d", pci_address="5f", pf_address="5e"}', values: _x3 1 stale}
      - {series: 'rdma_device_elsewhere{instance="a", device="d"}', values: _x4 1x26}
    promql_expr_test:
      - expr: *firing
        eval_time: 14m
        exp_samples:
          - {labels: '{alertname="RDMADeviceVanished", device="d", pci_address="3b"}', value: 1}

  - name: a card vanishes as a VF is added, and no device is out of sight
    input_series:
      - {series: 'rdma_scrape_success{instance="a", collector="devices"}', values: 1x30}
      - {series: 'rdma_netns_exclusive{instance="a"}', values: 1x30}
      - {series: 'rdma_devices{instance="a"}', values: 2x30}
      - {series: 'rdma_device_pci_info{instance="a", device="d", pci_address="3b"}', values: 1x2 stale}
    promql_expr_test:
      - expr: *firing
        eval_time: 14m
        exp_samples:
          - {labels: '{alertname="RDMADeviceVanished", device="d", pci_address="3b"}', value: 1}

  - name: a card vanishes inside a pod
    input_series:
      - {series: 'rdma_scrape_success{instance="a", collector="devices"}', values: 1x30}
      - {series: 'rdma_netns_exclusive{instance="a"}', values: 1x30}
      - {series: 'rdma_devices{instance="a"}', values: 1x2 0x27}
      - {series: 'rdma_device_pci_info{instance="a", device="d", pci_address="3b"}', values: 1x2 stale}
      - {series: 'rdma_device_elsewhere{instance="a", device="d"}', values: _x3 1x9 stale}
    promql_expr_test:
      - expr: *firing
        eval_time: 12m
      - expr: *firing
        eval_time: 19m
        exp_samples:
          - {labels: '{alertname="RDMADeviceVanished", device="d", pci_address="3b"}', value: 1}

  - name: a card vanishes, and its sub-function is in a pod
    input_series:
      - {series: 'rdma_scrape_success{instance="a", collector="devices"}', values: 1x30}
      - {series: 'rdma_netns_exclusive{instance="a"}', values: 1x30}
      - {series: 'rdma_devices{instance="a"}', values: 2x2 0x27}
      - {series: 'rdma_device_pci_info{instance="a", device="d", pci_address="3b"}', values: 1x2 stale}
      - {series: 'rdma_device_pci_info{instance="a", device="sf", pci_address="3b"}', values: 1x2 stale}
      - {series: 'rdma_device_card_info{instance="a", device="sf", sub_function="mlx5_core.sf.4"}', values: 1x2 stale}
      - {series: 'rdma_device_elsewhere{instance="a", device="sf"}', values: _x3 1x27}
    promql_expr_test:
      - expr: *firing
        eval_time: 14m
        exp_samples:
          - {labels: '{alertname="RDMADeviceVanished", device="d", pci_address="3b"}', value: 1}

  - name: with all namespaces, devices are renamed in a pod whose UID comes late
    input_series:
      - {series: 'rdma_scrape_success{instance="a", collector="devices"}', values: 1x30}
      - {series: 'rdma_netns_exclusive{instance="a"}', values: 1x30}
      - {series: 'rdma_devices{instance="a"}', values: 2x30}
      - {series: 'rdma_device_pci_info{instance="a", device="d", pci_address="3b"}', values: 1x2 stale}
      - {series: 'rdma_device_pci_info{instance="a", device="net1", pci_address="3b", netns="7"}', values: _x3 1 stale}
      - {series: 'rdma_device_pci_info{instance="a", device="net1", pci_address="3b", netns="7", pod_uid="p"}', values: _x4 1x10 stale}
      - {series: 'rdma_device_pci_info{instance="a", device="net1", pci_address="3b"}', values: _x15 1x15}
      - {series: 'rdma_device_info{instance="a", device="rxe0", node_guid="01"}', values: 1x2 stale}
      - {series: 'rdma_device_info{instance="a", device="net2", node_guid="01", netns="7", pod_uid="p"}', values: _x3 1x11 stale}
      - {series: 'rdma_device_info{instance="a", device="rxe0", node_guid="01"}', values: _x15 1x15}
    promql_expr_test:
      - expr: *firing
        eval_time: 14m
      - expr: *firing
        eval_time: 30m

  - name: with all namespaces, a card vanishes inside a pod and its namesake stays
    input_series:
      - {series: 'rdma_scrape_success{instance="a", collector="devices"}', values: 1x30}
      - {series: 'rdma_netns_exclusive{instance="a"}', values: 1x30}
      - {series: 'rdma_devices{instance="a"}', values: 3x5 1x24}
      - {series: 'rdma_device_pci_info{instance="a", device="d", pci_address="3b"}', values: 1x2 stale}
      - {series: 'rdma_device_pci_info{instance="a", device="d", pci_address="3b", netns="7"}', values: _x3 1 stale}
      - {series: 'rdma_device_pci_info{instance="a", device="d", pci_address="3b", netns="7", pod_uid="p"}', values: _x4 1 1 stale}
      - {series: 'rdma_device_pci_info{instance="a", device="d", pci_address="5e", netns="8"}', values: 1x30}
      - {series: 'rdma_device_card_info{instance="a", device="d", netns="8", sub_function="mlx5_core.sf.4"}', values: 1x30}
      - {series: 'rdma_device_info{instance="a", device="made_in_pod", node_guid="01", netns="7"}', values: 1x5 stale}
    promql_expr_test:
      - expr: *firing
        eval_time: 14m
        exp_samples:
          - {labels: '{alertname="RDMADeviceVanished", device="d", pci_address="3b"}', value: 1}

  - name: a port comes back down, and pages only once it has been active again
    input_series:
      - {series: 'rdma_scrape_success{instance="a", collector="devices"}', values: 1x30}
      - {series: 'rdma_netns_exclusive{instance="a"}', values: 1x30}
      - {series: 'rdma_devices{instance="a"}', values: 1x2 0 0 1x25}
      - {series: 'rdma_device_info{instance="a", device="d", node_guid="01"}', values: 1x2 stale _ 1x25}
      - {series: 'rdma_device_elsewhere{instance="a", device="net1"}', values: _x3 1 1 stale}
      - {series: 'rdma_port_state{instance="a", device="d", port="1"}', values: 4x2 stale _ 1x9 4 1x14}
    promql_expr_test:
      - expr: *firing
        eval_time: 14m
      - expr: *firing
        eval_time: 25m
        exp_samples:
          - {labels: '{alertname="RDMAPortDown", device="d"}', value: 1}

  - name: a card that was lost for a moment comes back down
    input_series:
      - {series: 'rdma_scrape_success{instance="a", collector="devices"}', values: 1x30}
      - {series: 'rdma_netns_exclusive{instance="a"}', values: 1x30}
      - {series: 'rdma_devices{instance="a"}', values: 1x2 0 0 1x25}
      - {series: 'rdma_device_info{instance="a", device="d", node_guid="01"}', values: 1x2 stale _ 1x25}
      - {series: 'rdma_device_elsewhere{instance="a", device="vf"}', values: 1x30}
      - {series: 'rdma_port_state{instance="a", device="d", port="1"}', values: 4x2 stale _ 1x25}
    promql_expr_test:
      - expr: *firing
        eval_time: 14m
        exp_samples:
          - {labels: '{alertname="RDMAPortDown", device="d"}', value: 1}

  - name: with all namespaces, three short pods in a row are no flapping
    input_series:
      - {series: 'rdma_scrape_success{instance="a", collector="devices"}', values: 1x30}
      - {series: 'rdma_netns_exclusive{instance="a"}', values: 1x30}
      - {series: 'rdma_devices{instance="a"}', values: 1x30}
      - {series: 'rdma_device_info{instance="a", device="d", node_guid="01"}', values: 1 stale 1 1 stale 1 1 stale 1x22}
      - {series: 'rdma_device_info{instance="a", device="d", node_guid="01", netns="7"}', values: _ 1 stale _ 1 stale _ 1 stale}
      - {series: 'rdma_port_state{instance="a", device="d", port="1"}', values: 4 stale 1 4 stale 1 4 stale 1x22}
      - {series: 'rdma_port_state{instance="a", device="d", port="1", netns="7"}', values: _ 4 stale _ 4 stale _ 4 stale}
    promql_expr_test:
      - expr: *firing
        eval_time: 9m
      - expr: *firing
        eval_time: 20m

  - name: with all namespaces, each of several devices of one name has its own past
    input_series:
      - {series: 'rdma_scrape_success{instance="a", collector="devices"}', values: 1x30}
      - {series: 'rdma_netns_exclusive{instance="a"}', values: 1x30}
      - {series: 'rdma_devices{instance="a"}', values: 4x30}
      - {series: 'rdma_port_state{instance="a", device="d", port="1"}', values: 4x30}
      - {series: 'rdma_port_rate_bytes_per_second{instance="a", device="d", port="1"}', values: 400x30}
      - {series: 'rdma_port_state{instance="a", device="d", port="1", netns="6"}', values: 1x30}
      - {series: 'rdma_port_state{instance="a", device="d", port="1", netns="7"}', values: 4x2 stale}
      - {series: 'rdma_port_state{instance="a", device="d", port="1", netns="7", pod_uid="p"}', values: _x3 1x27}
      - {series: 'rdma_port_rate_bytes_per_second{instance="a", device="d", port="1", netns="7"}', values: 100x30}
      - {series: 'rdma_port_rate_bytes_per_second{instance="a", device="d", port="1", netns="8"}', values: 100x2 stale}
      - {series: 'rdma_port_rate_bytes_per_second{instance="a", device="d", port="1", netns="8", pod_uid="q"}', values: _x3 50x27}
    promql_expr_test:
      - expr: *firing
        eval_time: 14m
        exp_samples:
          - {labels: '{alertname="RDMAPortDown", device="d", netns="7"}', value: 1}
          - {labels: '{alertname="RDMALinkSlower", device="d", netns="8"}', value: 1}

  - name: a card goes into a pod, and its address cannot be read there
    input_series:
      - {series: 'rdma_scrape_success{instance="a", collector="devices"}', values: 1x30}
      - {series: 'rdma_netns_exclusive{instance="a"}', values: 1x30}
      - {series: 'rdma_devices{instance="a"}', values: 1x30}
      - {series: 'rdma_device_pci_info{instance="a", device="d", pci_address="3b"}', values: 1x2 stale}
      - {series: 'rdma_device_info{instance="a", device="d", node_guid="01"}', values: 1x2 stale}
      - {series: 'rdma_device_info{instance="a", device="d", node_guid="01", netns="7"}', values: _x3 1x27}
    alert_rule_test:
      - {alertname: RDMADeviceVanished, eval_time: 14m}
