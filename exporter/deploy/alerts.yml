# For Prometheus 2.42 or later. The exporter judges a host, and docs/checking.md explains each kind
# of rdma_problem. An alert takes its severity from that metric unless it states one. The rules add
# what the exporter forgets when it restarts, and for that the instance label must identify the host.
groups:
  - name: rdma
    rules:
      # Every kind that has no rule below, those of later releases too. To ignore a kind, add it here.
      - alert: RDMAProblem
        expr: "rdma_problem{kind!~'device_missing|device_restarted|device_hung|device_unreadable|port_down|no_subnet_manager|\
          link_slower|link_flapping|bond_member_down|link_errors|transport_errors|counter_stopped|resource_near_limit'}"
        for: 5m
        keep_firing_for: 10m # covers the scrapes that a restart of the exporter misses
        annotations: {summary: "{{ or $labels.device $labels.pci_address `The host` }} has the problem {{ $labels.kind }} on {{ $labels.instance }}. The exporter's log says what to do."}

      # A card is known by its PCI address, which outlasts a rename, a move to a pod and bonding.
      # A software device is known by its GUID or its name.
      - alert: RDMADeviceVanished
        expr: |
          rdma_problem{kind="device_missing"} or on (instance, device, pci_address)
          group without (port, netns, pod_uid, node_type, protocol, firmware, node_guid, sys_image_guid) (
            last_over_time(rdma_link_active{pci_address!=""}[1d]) unless on (instance, pci_address) (rdma_pci_function_has_device or rdma_device_pci_info)
              unless on (instance) rdma_unchecked{kind="card_without_device"}
            or last_over_time(rdma_device_info{netns=""}[1d]) and on (instance, device, netns) last_over_time(rdma_link_active{pci_address=""}[1d])
              unless on (instance, node_guid) rdma_device_info{node_guid!=""} unless on (instance, device) rdma_device_info
              unless on (instance) rdma_device_elsewhere
          ) and on (instance) rdma_problems
        for: 5m
        keep_firing_for: 10m
        labels: {kind: device_missing, severity: "{{ or $labels.severity `critical` }}"}
        annotations: {summary: "{{ $labels.device }} ({{ or $labels.pci_address `software` }}) has vanished from {{ $labels.instance }}."}

      - alert: RDMADeviceFlapping
        expr: last_over_time(rdma_problem{kind="device_restarted"}[1h]) and on (instance, device, netns) changes(rdma_device_index[6h]) >= 3
        annotations: {summary: "{{ $labels.device }} on {{ $labels.instance }} keeps going and coming back."}

      - alert: RDMAPortDown
        expr: |
          rdma_problem{kind=~"port_down|no_subnet_manager"} or on (instance, device, netns, port)
          rdma_link_active == 0 and on (instance, device, netns, port, pci_address) max_over_time(rdma_link_active[1d]) == 1
            unless on (instance, device, netns, port) rdma_problem{kind="netdev_down"}
        for: 5m
        keep_firing_for: 10m
        labels: {kind: "{{ or $labels.kind `port_down` }}", severity: "{{ or $labels.severity `critical` }}"}
        annotations: {summary: "{{ $labels.device }} port {{ $labels.port }} on {{ $labels.instance }} should be active and is not."}

      # If the name has passed to another card, the better link was not this one's.
      - alert: RDMALinkSlower
        expr: |
          rdma_problem{kind="link_slower"} or on (instance, device, netns, port)
          rdma_link_active == 1 and on (instance, device, netns, port) rdma_port_rate_bytes_per_second
            < on (instance, device, netns, port) group_left () max by (instance, device, netns, port) (max_over_time(rdma_port_rate_bytes_per_second[1d]))
            unless on (instance, device, netns) count by (instance, device, netns) (group by (instance, device, netns, pci_address) (last_over_time(rdma_link_active[1d]))) > 1
        for: 5m
        keep_firing_for: 10m
        labels: {kind: link_slower, severity: "{{ or $labels.severity `critical` }}"}
        annotations: {summary: "The link of {{ $labels.device }} port {{ $labels.port }} on {{ $labels.instance }} is slower or narrower than it should be."}

      # resets counts the falls of a port whose driver does not.
      - alert: RDMAPortFlapping
        expr: rdma_problem{kind="link_flapping"} or on (instance, device, netns, port) resets(rdma_link_active[15m]) >= 3
        labels: {kind: link_flapping, severity: "{{ or $labels.severity `warning` }}"}
        annotations: {summary: "{{ $labels.device }} port {{ $labels.port }} on {{ $labels.instance }} keeps going down."}

      - alert: RDMABondMemberDown
        expr: rdma_problem{kind="bond_member_down"}
        for: 5m
        keep_firing_for: 10m
        annotations: {summary: "The bond below {{ $labels.device }} on {{ $labels.instance }} has lost a member. rdma_port_bond_member_up shows which."}

      - alert: RDMAPortErrorsRising
        expr: rdma_problem{kind=~"link_errors|transport_errors", port!=""}
        for: 5m
        annotations: {summary: "{{ $labels.counter }} of {{ $labels.device }} port {{ $labels.port }} on {{ $labels.instance }} rises too fast."}

      - alert: RDMADeviceErrorsRising
        expr: rdma_problem{kind=~"link_errors|transport_errors", port=""}
        for: 5m
        annotations: {summary: "{{ $labels.counter }} of {{ $labels.device }} on {{ $labels.instance }} rises too fast."}

      - alert: RDMACounterStopped
        expr: rdma_problem{kind="counter_stopped"}
        for: 15m
        annotations: {summary: "{{ $labels.counter }} of {{ $labels.device }} on {{ $labels.instance }} counts no more until it is reset."}

      - alert: RDMAResourceNearLimit
        expr: rdma_problem{kind="resource_near_limit"}
        for: 10m
        annotations: {summary: "{{ $labels.device }} on {{ $labels.instance }} is near its {{ $labels.counter }} limit."}

      # A job that starts is one step, and one that frees its QPs keeps each quarter's lowest count flat.
      - alert: RDMAQPCountGrowing
        expr: |
          min_over_time(rdma_resource_used{resource="qp"}[15m]) - min_over_time(rdma_resource_used{resource="qp"}[15m] offset 60m) >= 100
          and min_over_time(rdma_resource_used{resource="qp"}[15m]) > min_over_time(rdma_resource_used{resource="qp"}[15m] offset 15m)
          and min_over_time(rdma_resource_used{resource="qp"}[15m] offset 15m) > min_over_time(rdma_resource_used{resource="qp"}[15m] offset 30m)
          and min_over_time(rdma_resource_used{resource="qp"}[15m] offset 30m) > min_over_time(rdma_resource_used{resource="qp"}[15m] offset 45m)
          and min_over_time(rdma_resource_used{resource="qp"}[15m] offset 45m) > min_over_time(rdma_resource_used{resource="qp"}[15m] offset 60m)
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "The number of QPs on {{ $labels.device }} of {{ $labels.instance }} has grown for over an hour. rdma_owner_queue_pairs shows whose they are."}

      # A driver that cannot query its QPs, such as mana, always has an incomplete list of owners.
      - alert: RDMADeviceUnreadable
        expr: |
          rdma_problem{kind=~"device_hung|device_unreadable"} or on (instance, device, netns)
          rdma_device_scrape_error{reason!="pending"} unless (
            rdma_device_scrape_error{collector="owners", reason="incomplete"} and on (instance, device, netns) rdma_device_owners_age_seconds)
        for: 5m
        keep_firing_for: 10m
        labels: {severity: "{{ or $labels.severity `warning` }}"}
        annotations: {summary: "{{ $labels.device }} on {{ $labels.instance }} cannot be read: {{ or $labels.kind $labels.reason }}."}

      - alert: RDMAHostUnreadable
        expr: rdma_scrape_success == 0 unless ignoring (collector) rdma_kernel_supported == 0
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "The {{ $labels.collector }} collector cannot list the RDMA devices of {{ $labels.instance }}."}

      - alert: RDMAHostUnchecked
        expr: group without (kind, severity) (rdma_unchecked{severity="critical"})
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "The exporter on {{ $labels.instance }} cannot see enough to rule out a critical problem. rdma_unchecked shows which."}
