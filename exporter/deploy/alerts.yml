# These rules need Prometheus 2.42 or later. They take the last day as the measure
# of what a host should have, so they need no list of devices and survive a restart
# of the exporter. keep_firing_for covers the scrapes that such a restart misses.
# A host is known by its instance label alone, because a label such as pod can change.
# A device is known by its name and its netns label, which is empty on the host and
# without --netns.all. Its pod_uid is not compared, because that comes and goes with
# the pod's processes.
groups:
  - name: rdma
    rules:
      # The recording rules tell a device that was moved to another namespace from one
      # that is lost. They give series only in exclusive mode, and the alerts need them.
      #
      # The number of a host's devices, wherever they are. No move changes it.
      - record: instance:rdma_devices:sum
        expr: |
          sum by (instance) (max by (instance, device) (rdma_devices or rdma_device_elsewhere))
          and on (instance) rdma_netns_exclusive == 1
          and on (instance) rdma_scrape_success{collector="devices"} == 1

      # A copy of that number for each device that is listed. The series ends when the
      # device leaves, so its last value is the host's number just before that.
      - record: device:rdma_devices:sum
        expr: |
          group by (instance, device, netns, pci_address, node_guid) (rdma_device_pci_info or rdma_device_info)
          * on (instance) group_left () instance:rdma_devices:sum

      # For each device that is listed, how many devices in other namespaces have its
      # name. This series, too, ends when the device leaves.
      - record: device:rdma_device_elsewhere:sum
        expr: |
          0 * device:rdma_devices:sum + on (instance, device) group_left () max by (instance, device) (rdma_device_elsewhere)
          or 0 * device:rdma_devices:sum

      # A device that is no longer listed was moved if the host has no fewer devices than
      # before. It was also moved if its name has appeared in rdma_device_elsewhere, unless
      # another card has had that name.
      - record: device:rdma_devices:moved
        expr: |
          group by (instance, device, netns, pci_address, node_guid) (
            last_over_time(device:rdma_devices:sum[1d]) <= on (instance) group_left () instance:rdma_devices:sum
            or (
              last_over_time(device:rdma_device_elsewhere:sum[1d])
              < on (instance, device) group_left () max by (instance, device) (rdma_device_elsewhere)
              unless on (instance, device, netns)
                count by (instance, device, netns) (last_over_time(device:rdma_devices:sum{pci_address!=""}[1d])) > 1
            )
          )
          unless device:rdma_devices:sum

      # 1 while a port is active, and 0 while its device is in another namespace. The kernel
      # sets an interface down when it moves it, so a port that comes back is often down.
      - record: port:rdma_port_state:active_here
        expr: |
          (group by (instance, device, netns, port) (rdma_port_state >= 4) and on (instance) instance:rdma_devices:sum)
          or (
            0 * last_over_time(port:rdma_port_state:active_here[1d])
            and on (instance, device, netns) device:rdma_devices:moved
            unless on (instance, device, netns) rdma_device_info
          )

      # State 4 is active. A VF or sub-function goes down whenever its pod ends, so
      # it counts only while a program has it open. A sub-device follows its parent.
      - alert: RDMAPortDown
        expr: |
          (rdma_port_state < 4 and on (instance, device, netns, port) max_over_time(rdma_port_state[1d]) >= 4)
          unless on (instance, device, netns) (
            (rdma_device_pci_info{pf_address!=""} or rdma_device_card_info{sub_function!=""})
            unless on (instance, device, netns) rdma_resource_used{resource="ctx"} > 0
          )
          unless on (instance, device, netns) rdma_device_info{parent!=""}
          unless on (instance, device, netns, port) last_over_time(port:rdma_port_state:active_here[1d]) == 0
        for: 5m
        keep_firing_for: 10m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.device }} port {{ $labels.port }} on {{ $labels.instance }} was active and no longer is."

      # Names cannot be trusted: devices are renamed, and after a reboot another card
      # can take the name of one that is missing. So a card is known by its PCI
      # address, and any other device by its GUID or its name. VFs, sub-functions and
      # sub-devices come and go by design, and so do software devices made in a pod.
      - alert: RDMADeviceVanished
        expr: |
          group without (netns, pod_uid, vendor_id, device_id, driver, numa_node, node_type, protocol, firmware, sys_image_guid) (
            (
              (
                last_over_time(rdma_device_pci_info{pf_address=""}[1d])
                unless on (instance, pci_address) (
                  (rdma_device_pci_info unless on (instance, device, netns) rdma_device_card_info{sub_function!=""})
                  # A device that hangs is still listed, but without its address.
                  or (
                    last_over_time(rdma_device_pci_info[1d])
                    and on (instance, device, netns) (rdma_device_info unless on (instance, device, netns) rdma_device_pci_info)
                  )
                  # It may also have moved since its address was last read. Then its GUID tells.
                  or (
                    last_over_time(rdma_device_pci_info[1d])
                    and on (instance, device, netns) (
                      last_over_time(rdma_device_info{node_guid!=""}[1d])
                      and on (instance, node_guid) (rdma_device_info unless on (instance, device, netns) rdma_device_pci_info)
                    )
                  )
                  or (
                    device:rdma_devices:moved and on (instance) rdma_device_elsewhere
                    unless on (instance, device, netns) last_over_time(rdma_device_card_info{sub_function!=""}[1d])
                  )
                )
              ) or (
                last_over_time(rdma_device_info{netns=""}[1d])
                unless on (instance, device, netns) last_over_time(rdma_device_pci_info[1d])
                unless on (instance, node_guid) rdma_device_info
                unless on (instance, device, netns) rdma_device_info
                unless on (instance, device, node_guid) (device:rdma_devices:moved and on (instance) rdma_device_elsewhere)
              )
            )
            unless on (instance, device, netns) last_over_time(rdma_device_card_info{sub_function!=""}[1d])
            unless on (instance, device, netns) last_over_time(rdma_device_info{parent!=""}[1d])
          )
          # Only a whole list, or a kernel without RDMA, shows that a device is missing.
          and on (instance) (rdma_scrape_success{collector="devices"} == 1 or rdma_kernel_supported == 0)
        for: 5m
        keep_firing_for: 10m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.device }} ({{ or $labels.pci_address $labels.node_guid }}) has vanished from {{ $labels.instance }}."

      # A link that has fewer lanes but has become faster was upgraded. VFs,
      # sub-functions and sub-devices only repeat the link of their card.
      - alert: RDMALinkSlower
        expr: |
          (
            rdma_port_rate_bytes_per_second < on (instance, device, netns, port) group_left ()
              max by (instance, device, netns, port) (max_over_time(rdma_port_rate_bytes_per_second[1d]))
            or (
              rdma_port_lanes < on (instance, device, netns, port) group_left ()
                max by (instance, device, netns, port) (max_over_time(rdma_port_lanes[1d]))
              unless rdma_port_rate_bytes_per_second > on (instance, device, netns, port) group_left ()
                min by (instance, device, netns, port) (min_over_time(rdma_port_rate_bytes_per_second[1d]))
              # On Ethernet ib_get_eth_speed makes up a width, and kernels differ in which.
              and on (instance, device, netns, port) rdma_port_info{link_layer="infiniband"}
            )
          )
          unless on (instance, device, netns) (
            rdma_device_pci_info{pf_address!=""} or rdma_device_card_info{sub_function!=""} or rdma_device_info{parent!=""}
          )
          # So do a switchdev card's representors.
          unless on (instance, device, netns, port) (
            rdma_port_info and on (instance, device, netns) rdma_port_uplink unless on (instance, device, netns, port) rdma_port_uplink
          )
          # If the name has passed to another card, the better link was not this one's.
          unless on (instance, device, netns)
            count by (instance, device, netns) (group by (instance, device, netns, pci_address) (last_over_time(rdma_device_pci_info[1d]))) > 1
        for: 5m
        keep_firing_for: 10m
        labels:
          severity: critical
        annotations:
          summary: "The link of {{ $labels.device }} port {{ $labels.port }} on {{ $labels.instance }} is slower or narrower than it was."

      # resets counts the falls of the state. link_downed, where the driver has it,
      # also counts those that are over before the next scrape.
      - alert: RDMAPortFlapping
        expr: |
          (
            resets(rdma_port_state[15m]) >= 3
            or max without (class, source, counter) (increase(rdma_port_faults_total{counter="link_downed"}[15m])) >= 3
          )
          unless on (instance, device, netns) (
            rdma_device_pci_info{pf_address!=""} or rdma_device_card_info{sub_function!=""} or rdma_device_info{parent!=""}
          )
          # In switchdev mode a port goes down whenever its function is removed, and then has no series.
          unless on (instance, device, netns, port) (
            count_over_time(rdma_port_state[15m]) < ignoring (port) group_left () count_over_time(rdma_device_unused_ports[15m])
          )
          unless on (instance, device, netns, port) min_over_time(port:rdma_port_state:active_here[15m]) == 0
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.device }} port {{ $labels.port }} on {{ $labels.instance }} went down 3 times or more in 15 minutes."

      - alert: RDMAPortErrorsRising
        expr: rate(rdma_port_faults_total[5m]) > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.counter }} of {{ $labels.device }} port {{ $labels.port }} on {{ $labels.instance }} keeps rising."

      - alert: RDMADeviceErrorsRising
        expr: rate(rdma_device_faults_total[5m]) > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.counter }} of {{ $labels.device }} on {{ $labels.instance }} keeps rising."

      # A counter of congestion fills up on a healthy link, and hides no fault.
      - alert: RDMACounterStopped
        expr: rdma_port_stat_stopped{class!="congestion"}
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.counter }} of {{ $labels.device }} port {{ $labels.port }} on {{ $labels.instance }} is at its largest value, and counts no more until it is reset."

      # A bond that loses its standby keeps its rate.
      - alert: RDMABondMemberDown
        expr: rdma_port_bond_member_up == 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.member }} of {{ $labels.bond }}, below {{ $labels.device }} on {{ $labels.instance }}, is down."

      # The speed is not compared, because an idle link can lower it to save power.
      - alert: RDMAPCIeLinkNarrow
        expr: |
          rdma_device_pcie_lanes < rdma_device_pcie_max_lanes
          unless on (instance, device, netns) (rdma_device_card_info{sub_function!=""} or rdma_device_info{parent!=""})
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "The PCIe link of {{ $labels.device }} on {{ $labels.instance }} has {{ $value }} lanes, fewer than the card can use."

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

      # The rules above are blind to what cannot be read. A driver that cannot query
      # its QPs, such as mana, always has an incomplete list of owners.
      - alert: RDMADeviceUnreadable
        expr: |
          rdma_device_scrape_success == 0 unless ignoring (reason) (
            rdma_device_scrape_error{reason="pending"}
            or (rdma_device_scrape_error{collector="owners", reason="incomplete"} and on (instance, device, netns) rdma_device_owners_age_seconds)
          )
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
