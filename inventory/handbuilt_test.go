//go:build linux

package inventory_test

// The sysfs trees in this file are built by hand, from
// Documentation/ABI/stable/sysfs-class-infiniband and the drivers' source, so that
// a mistake which this package and rdmafake share cannot hide. Tests named HandBuilt
// run on rdmafake or on such data, and say nothing about real hardware; the others
// run on real kernels.

import (
	"fmt"
	"path/filepath"
	"testing"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/internal/test/filetree"
	"github.com/rdmanl/rdmanl/inventory"
	"github.com/rdmanl/rdmanl/rdmafake"
)

// addCard adds d below a parent such as "pci0000:3a/0000:3b:00.0", and returns
// its directory.
func addCard(tr filetree.Tree, parent string, d inventory.Device, pairs ...string) string {
	dir := "devices/" + parent + "/infiniband/" + d.Name
	guid := uint64(d.NodeGUID)
	tr.Put(dir, "device", "-> ../../../"+filepath.Base(parent),
		"node_guid", fmt.Sprintf("%04x:%04x:%04x:%04x", guid>>48, guid>>32&0xffff, guid>>16&0xffff, guid&0xffff))
	tr.Put(dir, pairs...)
	tr.Put("class/infiniband", d.Name, "-> ../../"+dir)
	tr.Put("kernel", "uevent_seqnum", "100")
	return dir
}

const (
	pfPath = "pci0000:3a/0000:3a:00.0/0000:3b:00.0"
	vfPath = "pci0000:3a/0000:3a:00.0/0000:3b:0a.2"
)

// mellanox returns a Host over mellanoxCards.
func mellanox(t *testing.T, config inventory.Config) (*inventory.Host, *rdmafake.Kernel) {
	sys, cards := mellanoxCards(t)
	config.SysRoot = sys.Root
	return fakeHost(t, config, cards...)
}

// mellanoxCards returns the sysfs of a PF, a VF, a sub-function and an InfiniBand card,
// and what netlink says of them.
func mellanoxCards(t *testing.T) (filetree.Tree, []inventory.Device) {
	sys := filetree.New(t)
	pf, vf, sf, ib := roce(0, "mlx5_0", "eth0"), roce(1, "mlx5_1", "eth1"), roce(2, "mlx5_2", "eth2"), roce(3, "ibp1s0", "")
	pf.Firmware = "22.39.1002"
	pf.Resources = map[string]inventory.Resource{"qp": {Used: 3, Limit: test.Ptr[uint64](131072)}, "ctx": {}}
	pf.Ports[0].NetdevIndex = 2
	pf.Ports[0].Counters = counterValues{"out_of_buffer": 7, "rdma_tx_bytes": 1}
	pf.Ports[0].QPCounters = []inventory.QPCounter{{
		ID: 4, Auto: true, QPType: test.Ptr(rdmanl.QPTypeRC), ThreadID: 77, QPs: []uint32{8, 9}, Counters: counterValues{"out_of_buffer": 2},
	}}
	sys.Put("devices/"+pfPath, "vendor", "0x15b3", "device", "0x101d", "numa_node", "0",
		"driver", "-> ../../../../bus/pci/drivers/mlx5_core", "uevent", "DRIVER=mlx5_core\nPCI_SLOT_NAME=0000:3b:00.0\nMODALIAS=pci:v000015B3")
	addCard(sys, pfPath, pf, "ports/1/link_layer", "Ethernet", "ports/1/rate", "100 Gb/sec (2X HDR)",
		"ports/1/counters/port_xmit_data", "250", "ports/1/counters/port_rcv_data", "0",
		"ports/1/counters/port_xmit_packets", "5", "ports/1/counters/port_rcv_packets", "N/A (no PMA)",
		"ports/1/counters/symbol_error", filetree.FailsEINVAL)
	sys.Put("class/infiniband_verbs", "abi_version", "6", "uverbs0/ibdev", "mlx5_0", "uverbs0/dev", "231:192")
	sys.Put("class/infiniband_mad", "umad0/ibdev", "mlx5_0", "umad0/port", "1", "umad0/dev", "231:0")
	sys.Put("class/misc/rdma_cm", "dev", "10:122")

	vf.Ports[0].State = rdmanl.PortStateDown
	sys.Put("devices/"+vfPath, "numa_node", "-1", "physfn", "-> ../0000:3b:00.0")
	addCard(sys, vfPath, vf, "ports/1/rate", "40 Gb/sec (4X QDR)")
	addCard(sys, pfPath+"/mlx5_core.sf.2", sf)

	ib.Protocol, ib.Ports = "ib", []inventory.Port{
		{Number: 1, State: rdmanl.PortStateActive, Subnet: &inventory.Subnet{Prefix: 0xfe80 << 48, LID: 12, SMLID: 1}},
		{Number: 2, State: rdmanl.PortStateActive},
	}
	addCard(sys, "pci10000:01/10000:01:00.0", ib, "ports/1/link_layer", "InfiniBand", "ports/1/rate", "2.5 Gb/sec (1X SDR)",
		"ports/2/link_layer", "Ethernet")
	sys.Put("devices/pci10000:01/10000:01:00.0/net",
		"a.8001/type", "32", "a.8001/dev_port", "0", "a.8001/ifindex", "9", "a.8001/iflink", "5",
		"ib0/type", "32", "ib0/dev_port", "0", "ib0/ifindex", "5", "ib0/iflink", "5")
	return sys, []inventory.Device{pf, vf, sf, ib}
}
