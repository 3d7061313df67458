//go:build linux

package inventory

// The kernel and the sysfs and procfs trees in this file are built by hand,
// from Documentation/ABI/stable/sysfs-class-infiniband and the drivers' source.
// They stand for what no guest has: PCI cards, vendors' counters, container
// runtimes and drivers that hang. Tests named HandBuilt use them and say
// nothing about real hardware; the others run on real kernels.

import (
	"errors"
	"fmt"
	"iter"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/test"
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

// EnableCounters fails midway, as the kernel does, at a counter named "broken".
func (k *fakeKernel) EnableCounters(r rdmanl.EnableCountersReq) error {
	_, err := ask(k, "EnableCounters", r.DevIndex, func(d *fakeDevice) (bool, error) {
		for i, c := range d.status {
			on := slices.Contains(r.Indices, c.Index)
			if on && c.Name == "broken" {
				return false, errDriver
			}
			d.status[i].Enabled = on || !c.Optional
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

func (*fakeKernel) Monitor() (*rdmanl.Monitor, error) { return nil, errors.ErrUnsupported }
func (*fakeKernel) Close() error                      { return nil }

var errDriver = errors.New("the driver failed")

// A tree is a directory that stands for /sys or /proc.
type tree struct {
	t    *testing.T
	root string
}

func newTree(t *testing.T) tree { return tree{t, t.TempDir()} }

// put makes files below dir from pairs of name and content. Content that
// starts with "-> " makes a symbolic link.
func (tr tree) put(dir string, pairs ...string) {
	tr.t.Helper()
	for pair := range slices.Chunk(pairs, 2) {
		path := filepath.Join(tr.root, dir, pair[0])
		test.Check(tr.t, os.MkdirAll(filepath.Dir(path), 0o755))
		if target, isLink := strings.CutPrefix(pair[1], "-> "); isLink {
			test.Check(tr.t, os.Symlink(target, path))
		} else {
			test.Check(tr.t, os.WriteFile(path, []byte(pair[1]+"\n"), 0o644))
		}
	}
}

// card adds d below a parent such as "pci0000:3a/0000:3b:00.0", and returns
// its directory.
func (tr tree) card(parent string, d *fakeDevice, pairs ...string) string {
	tr.t.Helper()
	dir := "devices/" + parent + "/infiniband/" + d.Name
	guid := d.NodeGUID
	tr.put(dir, "device", "-> ../../../"+filepath.Base(parent),
		"node_guid", fmt.Sprintf("%04x:%04x:%04x:%04x", guid>>48, guid>>32&0xffff, guid>>16&0xffff, guid&0xffff))
	tr.put(dir, pairs...)
	tr.put("class/infiniband", d.Name, "-> ../../"+dir)
	tr.put("kernel", "uevent_seqnum", "100")
	return dir
}

// fakeHost returns a Host over the devices. Roots that config leaves empty do
// not exist.
func fakeHost(t *testing.T, config Config, devices ...*fakeDevice) (*Host, *fakeKernel) {
	for _, root := range []*string{&config.SysRoot, &config.ProcRoot} {
		if *root == "" {
			*root = filepath.Join(t.TempDir(), "missing")
		}
	}
	k := &fakeKernel{devices: devices}
	h := newHost(k, config)
	t.Cleanup(func() { test.Check(t, h.Close()) })
	return h, k
}

// fails insists that err matches kind and mentions each of the words.
func fails(t testing.TB, err, kind error, words ...string) {
	t.Helper()
	if !errors.Is(err, kind) {
		t.Fatalf("got error %v, want one that matches %q", err, kind)
	}
	for _, word := range words {
		if !strings.Contains(err.Error(), word) {
			t.Errorf("error %q does not mention %q", err, word)
		}
	}
}

func snapshot(t testing.TB, h *Host) []Device {
	t.Helper()
	s, err := h.Snapshot(t.Context())
	test.Check(t, err)
	return s.Devices
}

func names(devices []Device) []string {
	var list []string
	for _, d := range devices {
		list = append(list, d.Name)
	}
	return list
}

func settlesAtGoroutines(t testing.TB, most int) {
	t.Helper()
	test.Eventually(t, fmt.Sprintf("at most %d goroutines are left", most), func() bool { return runtime.NumGoroutine() <= most })
}
