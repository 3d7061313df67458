//go:build linux

package inventory

// The kernel and the sysfs and procfs trees in this file are built by hand,
// from Documentation/ABI/stable/sysfs-class-infiniband and the drivers' source.
// They stand for what no guest has: PCI cards, vendors' counters, container
// runtimes and drivers that hang. Tests named HandBuilt use them and say
// nothing about real hardware; the others run on real kernels.

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/internal/test/filetree"
	"github.com/rdmanl/rdmanl/inventory/internal/sysfs"
)

type fakeDevice struct {
	rdmanl.Device
	ports      []rdmanl.Port
	counters   map[string]uint64 // nil: unsupported
	status     []rdmanl.CounterStatus
	qpCounters []rdmanl.QPCounter
	resources  []rdmanl.ResourceCount
	contexts   []rdmanl.Context
	pds        []rdmanl.PD
	cqs        []rdmanl.CQ
	qps        []rdmanl.QP
	mrs        []rdmanl.MR
	cmIDs      []rdmanl.CMID
}

// roce returns a device with one active port.
func roce(index uint32, name, netdev string) *fakeDevice {
	return &fakeDevice{
		Device: rdmanl.Device{Index: index, Name: name, Ports: 1, NodeType: 1, Protocol: "roce", NodeGUID: 0x1000 + uint64(index)},
		ports:  []rdmanl.Port{{Index: 1, State: uint8(rdmanl.PortStateActive), PhysState: 5, NdevName: netdev}},
	}
}

type fakeKernel struct {
	mu      sync.Mutex
	devices []*fakeDevice
	// hook runs before each request. It can block, change devices, or fail it.
	hook func(op string, device uint32) error
	// laterPass, if set, plays a pass over the QPs that finds no new one.
	laterPass func(stepFunc) error
	// monitors opens a monitor. If it is nil, the kernel has no events.
	monitors func() (monitor, error)
}

func (k *fakeKernel) change(f func()) {
	k.mu.Lock()
	defer k.mu.Unlock()
	f()
}

func ask[T any](k *fakeKernel, op string, index uint32, answer func(*fakeDevice) (T, error)) (none T, _ error) {
	if k.hook != nil {
		if err := k.hook(op, index); err != nil {
			return none, err
		}
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	if op == "Devices" {
		return answer(nil)
	}
	for _, d := range k.devices {
		if d.Index == index {
			return answer(d)
		}
	}
	return none, os.ErrNotExist
}

func askList[T any](k *fakeKernel, op string, index uint32, list func(*fakeDevice) []T) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		objects, err := ask(k, op, index, func(d *fakeDevice) ([]T, error) { return list(d), nil })
		for _, o := range objects {
			if !yield(o, nil) {
				return
			}
		}
		if err != nil {
			yield(*new(T), err)
		}
	}
}

func (k *fakeKernel) Devices() ([]rdmanl.Device, error) {
	return ask(k, "Devices", ^uint32(0), func(*fakeDevice) (list []rdmanl.Device, _ error) {
		for _, d := range k.devices {
			list = append(list, d.Device)
		}
		return list, nil
	})
}

func (k *fakeKernel) Device(r rdmanl.DeviceReq) (rdmanl.Device, error) {
	return ask(k, "Device", r.DevIndex, func(d *fakeDevice) (rdmanl.Device, error) { return d.Device, nil })
}

func (k *fakeKernel) Port(r rdmanl.PortReq) (rdmanl.Port, error) {
	return ask(k, "Port", r.DevIndex, func(d *fakeDevice) (rdmanl.Port, error) {
		if i := slices.IndexFunc(d.ports, func(p rdmanl.Port) bool { return p.Index == r.PortIndex }); i >= 0 {
			return d.ports[i], nil
		}
		return rdmanl.Port{}, errDriver
	})
}

func (k *fakeKernel) Counters(r rdmanl.CountersReq) ([]rdmanl.Counter, error) {
	return ask(k, "Counters", r.DevIndex, func(d *fakeDevice) (list []rdmanl.Counter, _ error) {
		if d.counters == nil {
			return nil, errors.ErrUnsupported
		}
		for name, value := range d.counters {
			list = append(list, rdmanl.Counter{Name: name, Value: value})
		}
		return list, nil
	})
}

func (k *fakeKernel) CounterStatus(r rdmanl.CounterStatusReq) ([]rdmanl.CounterStatus, error) {
	return ask(k, "CounterStatus", r.DevIndex, func(d *fakeDevice) ([]rdmanl.CounterStatus, error) { return slices.Clone(d.status), nil })
}

// EnableCounters refuses a counter named "broken", and then changes nothing.
func (k *fakeKernel) EnableCounters(r rdmanl.EnableCountersReq) error {
	_, err := ask(k, "EnableCounters", r.DevIndex, func(d *fakeDevice) (bool, error) {
		for _, c := range d.status {
			if c.Name == "broken" && slices.Contains(r.Indices, c.Index) {
				return false, errDriver
			}
		}
		for i, c := range d.status {
			d.status[i].Enabled = slices.Contains(r.Indices, c.Index) || !c.Optional
		}
		return true, nil
	})
	return err
}

func (k *fakeKernel) QPCounters(r rdmanl.QPCounterReq) ([]rdmanl.QPCounter, error) {
	return ask(k, "QPCounters", r.DevIndex, func(d *fakeDevice) ([]rdmanl.QPCounter, error) { return d.qpCounters, nil })
}

func (k *fakeKernel) Resources(r rdmanl.ResourcesReq) ([]rdmanl.ResourceCount, error) {
	return ask(k, "Resources", r.DevIndex, func(d *fakeDevice) ([]rdmanl.ResourceCount, error) { return d.resources, nil })
}

func (k *fakeKernel) ContextsSeq(r rdmanl.ContextReq) iter.Seq2[rdmanl.Context, error] {
	return askList(k, "Contexts", r.DevIndex, func(d *fakeDevice) []rdmanl.Context { return d.contexts })
}

func (k *fakeKernel) PDsSeq(r rdmanl.PDReq) iter.Seq2[rdmanl.PD, error] {
	return askList(k, "PDs", r.DevIndex, func(d *fakeDevice) []rdmanl.PD { return d.pds })
}

func (k *fakeKernel) CQsSeq(r rdmanl.CQReq) iter.Seq2[rdmanl.CQ, error] {
	return askList(k, "CQs", r.DevIndex, func(d *fakeDevice) []rdmanl.CQ { return d.cqs })
}

func (k *fakeKernel) QPsSeq(r rdmanl.QPReq) iter.Seq2[rdmanl.QP, error] {
	return askList(k, "QPs", r.DevIndex, func(d *fakeDevice) []rdmanl.QP { return d.qps })
}

func (k *fakeKernel) MRsSeq(r rdmanl.MRReq) iter.Seq2[rdmanl.MR, error] {
	return askList(k, "MRs", r.DevIndex, func(d *fakeDevice) []rdmanl.MR { return d.mrs })
}

func (k *fakeKernel) CMIDsSeq(r rdmanl.CMIDReq) iter.Seq2[rdmanl.CMID, error] {
	return askList(k, "CMIDs", r.DevIndex, func(d *fakeDevice) []rdmanl.CMID { return d.cmIDs })
}

func (k *fakeKernel) withStep(step stepFunc) kernel { return steppingKernel{k, step} }

type steppingKernel struct {
	*fakeKernel
	step stepFunc
}

func (k steppingKernel) QPsSeq(r rdmanl.QPReq) iter.Seq2[rdmanl.QP, error] {
	return func(yield func(rdmanl.QP, error) bool) {
		for qp, err := range k.fakeKernel.QPsSeq(r) {
			if !yield(qp, err) {
				return
			}
		}
		if k.laterPass != nil {
			if err := k.laterPass(k.step); err != nil {
				yield(rdmanl.QP{}, err)
			}
		}
	}
}

func (k *fakeKernel) subscribe() (monitor, error) {
	if k.monitors == nil {
		return nil, errors.ErrUnsupported
	}
	return k.monitors()
}

func (*fakeKernel) Sys() (rdmanl.Sys, error) { return rdmanl.Sys{NetNSShared: true}, nil }

func (*fakeKernel) Chardev(rdmanl.ChardevReq) (rdmanl.Chardev, error) {
	return rdmanl.Chardev{}, errors.ErrUnsupported
}

func (*fakeKernel) Close() error { return nil }

var errDriver = errors.New("the driver failed")

// addCard adds d below a parent such as "pci0000:3a/0000:3b:00.0", and returns
// its directory.
func addCard(tr filetree.Tree, parent string, d *fakeDevice, pairs ...string) string {
	dir := "devices/" + parent + "/infiniband/" + d.Name
	guid := d.NodeGUID
	tr.Put(dir, "device", "-> ../../../"+filepath.Base(parent),
		"node_guid", fmt.Sprintf("%04x:%04x:%04x:%04x", guid>>48, guid>>32&0xffff, guid>>16&0xffff, guid&0xffff))
	tr.Put(dir, pairs...)
	tr.Put("class/infiniband", d.Name, "-> ../../"+dir)
	tr.Put("kernel", "uevent_seqnum", "100")
	return dir
}

// A fakeSystem has one network namespace, without interfaces.
type fakeSystem struct {
	system
	kernel *fakeKernel
}

func (s fakeSystem) namespace(int) (namespace, error) { return s, nil }
func (s fakeSystem) dialRDMA() (kernel, error)        { return s.kernel, nil }
func (fakeSystem) dialNetdevs() (netdevs, error)      { return noNetdevs{}, nil }
func (fakeSystem) mountSysfs() (sysfs.Root, error)    { return sysfs.Root{}, os.ErrPermission }
func (fakeSystem) isSysfs(string) bool                { return false }
func (fakeSystem) isInitial() bool                    { return false }
func (fakeSystem) threadExists(thread uint32) bool    { return thread != exitedThread }
func (fakeSystem) Close() error                       { return nil }

// exitedThread is the one thread that netlink names and that no longer exists.
const exitedThread = 999

// fakeHost returns a Host over the devices. Roots that config leaves empty do
// not exist.
func fakeHost(t *testing.T, config Config, devices ...*fakeDevice) (*Host, *fakeKernel) {
	for _, root := range []*string{&config.SysRoot, &config.ProcRoot} {
		if *root == "" {
			*root = filepath.Join(t.TempDir(), "missing")
		}
	}
	k := &fakeKernel{devices: devices}
	config.Timeout, config.PollInterval = cmp.Or(config.Timeout, 5*time.Second), cmp.Or(config.PollInterval, 2*time.Second)
	h := test.Must(open(config, fakeSystem{kernel: k}))(t)
	t.Cleanup(func() { test.Check(t, h.Close()) })
	return h, k
}

const (
	pfPath = "pci0000:3a/0000:3a:00.0/0000:3b:00.0"
	vfPath = "pci0000:3a/0000:3a:00.0/0000:3b:0a.2"
)

// mellanox is a host with a PF, a VF, a sub-function and an InfiniBand card.
func mellanox(t *testing.T, config Config) (*Host, *fakeKernel) {
	sys := filetree.New(t)
	pf, vf, sf, ib := roce(0, "mlx5_0", "eth0"), roce(1, "mlx5_1", "eth1"), roce(2, "mlx5_2", "eth2"), roce(3, "ibp1s0", "")
	pf.FWVersion = "22.39.1002"
	pf.counters = map[string]uint64{"out_of_buffer": 7, "rdma_tx_bytes": 1}
	pf.resources = []rdmanl.ResourceCount{{Name: "qp", Curr: 3, Max: 131072}, {Name: "ctx"}}
	pf.qpCounters = []rdmanl.QPCounter{{
		Port: 1, ID: 4, Mode: rdmanl.CounterModeAuto, QPType: test.Ptr(uint8(rdmanl.QPTypeRC)), PID: 77,
		QPs: []uint32{8, 9}, Counters: []rdmanl.Counter{{Name: "out_of_buffer", Value: 2}},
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

	vf.ports[0].State = uint8(rdmanl.PortStateDown)
	sys.Put("devices/"+vfPath, "numa_node", "-1", "physfn", "-> ../0000:3b:00.0")
	addCard(sys, vfPath, vf, "ports/1/rate", "40 Gb/sec (4X QDR)")
	addCard(sys, pfPath+"/mlx5_core.sf.2", sf)

	ib.Protocol, ib.Ports = "ib", 2
	ib.ports = []rdmanl.Port{
		{Index: 1, State: uint8(rdmanl.PortStateActive), LID: 12, SMLID: 1, SubnetPrefix: 0xfe80 << 48},
		{Index: 2, State: uint8(rdmanl.PortStateActive)},
	}
	addCard(sys, "pci10000:01/10000:01:00.0", ib, "ports/1/link_layer", "InfiniBand", "ports/1/rate", "2.5 Gb/sec (1X SDR)",
		"ports/2/link_layer", "Ethernet")
	sys.Put("devices/pci10000:01/10000:01:00.0/net",
		"a.8001/type", "32", "a.8001/dev_port", "0", "a.8001/ifindex", "9", "a.8001/iflink", "5",
		"ib0/type", "32", "ib0/dev_port", "0", "ib0/ifindex", "5", "ib0/iflink", "5")

	config.SysRoot = sys.Root
	return fakeHost(t, config, pf, vf, sf, ib)
}

func failing(op string, device uint32) func(string, uint32) error {
	return func(o string, d uint32) error {
		if o == op && d == device {
			return errDriver
		}
		return nil
	}
}
