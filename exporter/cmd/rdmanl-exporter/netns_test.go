//go:build linux && integration && adapter

package main

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/internal/test/adaptertest"
	"github.com/rdmanl/rdmanl/internal/test/guest"
	"github.com/rdmanl/rdmanl/rdmatest"
)

var sandboxID = strings.Repeat("5a", 32)

// A pod is a [guest.Pod] in a pod's cgroup.
type pod struct {
	*guest.Pod
	netns, uid string // as labels
}

func startPod(t *testing.T) pod {
	p := guest.NewPod(t)
	uid := fmt.Sprintf("0b9f6f6e-3c5d-4b1a-9d3e-%012d", p.PID)
	guest.JoinCgroup(t, p.PID, guest.PodCgroup(uid, sandboxID))
	return pod{p, label("netns", p.Inode), label("pod_uid", uid)}
}

// delete ends the pod, and waits until the kernel has sent a card back to the host. That
// never happens if an exporter keeps the namespace alive.
func (p pod) delete(t *testing.T, card *rdmatest.Card) {
	p.Stop()
	conn := guest.OpenConn(t)
	test.Eventually(t, card.Name+" to come back", func() bool {
		return test.ErrOf(conn.Device(rdmanl.DeviceReq{DevIndex: card.Index})) == nil
	})
}

func TestFollowsADeviceIntoAPodAndBack(t *testing.T) {
	card, other := adaptertest.NewCard(t, rdmatest.MLX5InfiniBand), rdmatest.NewCard(t, rdmatest.MLX5InfiniBand)
	device, address := label("device", card.Name), label("pci_address", card.PCIAddress)
	all, plain := startForAllNamespaces(t, "--collector.owners"), startExporter(t, "--collector.owners")
	plain.scrape(t).want(t, 0, "rdma_netns_exclusive")
	rdmatest.ExclusiveMode(t)
	all.scrape(t).want(t, 1, "rdma_device_pci_info", device, address, "netns=", "pod_uid=")

	p := startPod(t)
	guest.Move(t, card.Index, p.NetNS, "")
	card.AddQPs(t, adaptertest.QPs{First: 5000, Count: 3, Stride: 1, Port: 1, PID: p.PID})
	card.SetCounter(t, 1, "symbol_error", 4)
	got := all.scrapeOwners(t)
	got.want(t, 2, "rdma_devices")
	got.want(t, 1, "rdma_scrape_success", "collector=devices")
	got.want(t, 1, "rdma_device_netns_info", device, p.netns, p.uid, label("path", p.NetNS), label("container_id", sandboxID))
	got.want(t, 1, "rdma_device_pci_info", device, address, p.netns, p.uid)
	got.want(t, 4, "rdma_port_faults_total", device, p.netns, p.uid, "counter=symbol_error")
	got.want(t, 3, "rdma_owner_queue_pairs", device, p.netns, p.uid, "command=ip")
	got.wantNone(t, "rdma_port_state", device, "netns=")
	got.wantNone(t, "rdma_device_elsewhere")
	got.wantNone(t, "rdma_problem")
	got.wantNone(t, "rdma_unchecked")
	card.SetPortState(t, 1, rdmanl.PortStateInit)
	all.scrape(t).want(t, 1, "rdma_problem", device, address, p.netns, p.uid, "kind=no_subnet_manager")
	card.SetPortState(t, 1, rdmanl.PortStateActive)

	text := plain.text(t, longTimeout)
	for line := range strings.Lines(text) {
		if strings.Contains(line, "netns=") || strings.Contains(line, "pod_uid=") && !strings.HasPrefix(line, "rdma_owner_") {
			t.Errorf("without --netns.all: %s", line)
		}
	}
	got = parse(t, text)
	got.want(t, 1, "rdma_netns_exclusive")
	got.want(t, 1, "rdma_devices")
	got.want(t, 1, "rdma_device_elsewhere", device)

	// Linux 7.3 lets the host have that name too.
	if guest.KernelAtLeast(7, 3) {
		rename(t, other.Index, card.Name)
		got = all.scrape(t)
		got.want(t, 1, "rdma_device_pci_info", device, p.netns, address)
		got.want(t, 1, "rdma_device_pci_info", device, "netns=", label("pci_address", other.PCIAddress))
		got.want(t, 4, "rdma_port_faults_total", device, p.netns, "counter=symbol_error")
		got.want(t, 0, "rdma_port_faults_total", device, "netns=", "counter=symbol_error")
		plain.scrape(t).want(t, 1, "rdma_device_elsewhere", device)
		rename(t, other.Index, other.Name)
	}

	p.delete(t, card.Card)
	got = all.scrape(t)
	got.want(t, 1, "rdma_device_pci_info", device, address, "netns=", "pod_uid=")
	got.want(t, 4, "rdma_port_faults_total", device, "netns=", "counter=symbol_error")
	got.wantNone(t, "rdma_device_netns_info")
	plain.scrape(t).wantNone(t, "rdma_device_elsewhere")
}

func TestAllNamespacesWithoutThePrivilege(t *testing.T) {
	wantRefusal(t, exporterCommand(t, "--netns.all"), "CAP_SYS_ADMIN", "CAP_SYS_PTRACE")
}

func TestAlertsOnMoves(t *testing.T) {
	newCard := func() *rdmatest.Card { return rdmatest.NewCard(t, rdmatest.MLX5InfiniBand) }
	moved, renamed, lost := newCard(), newCard(), newCard()
	rdmatest.ExclusiveMode(t)
	histories := map[*server]*history{
		startForAlerts(t, "--no-collector.standard-counters"):        {},
		startForAllNamespaces(t, "--no-collector.standard-counters"): {},
	}
	after := func(minutes int, alerts ...alert) {
		for s, h := range histories {
			h.record(s.scrape(t), minutes)
			h.expectAlerts(alerts...)
		}
	}
	after(2)

	first, second := startPod(t), startPod(t)
	guest.Move(t, moved.Index, first.NetNS, "")
	guest.Move(t, renamed.Index, second.NetNS, "net1")
	after(7)

	second.delete(t, renamed)
	rename(t, renamed.Index, renamed.Name)
	after(7)

	lost.Remove(t)
	after(7, page("RDMADeviceVanished", lost.Name))
	checkHistories(t, slices.Collect(maps.Values(histories))...)
}
