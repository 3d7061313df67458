package rdmafake

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/hook"
	"github.com/rdmanl/rdmanl/internal/platform"
	"github.com/rdmanl/rdmanl/inventory"
	"github.com/rdmanl/rdmanl/rdmafake/internal/files"
	"github.com/rdmanl/rdmanl/rdmafake/internal/machine"
)

// TB is the part of [testing.TB] that this package uses. Fatalf must not return.
// A nil TB means that there is no test: see [New].
type TB interface {
	Helper()
	Cleanup(func())
	Fatalf(format string, args ...any)
}

// A Kernel is a fake host. The zero value is not usable: call [New].
//
// A Kernel, its Devices and its namespaces are safe for concurrent use. A method of any of
// them that is given something impossible, such as a port that the device lacks, changes
// nothing and fails the test.
type Kernel struct {
	tb      TB
	machine *machine.Machine
	// options holds the settings that inventory needs to read back all of the snapshot.
	options inventory.Config
	// tree is written when it is first needed, since a Conn needs no files.
	tree   func() (*files.Tree, error)
	before atomic.Pointer[func(hook.Request) error]

	mu     sync.Mutex
	opened []io.Closer
}

// New returns the host that snapshot describes, and closes it when the test ends. It keeps
// no reference to snapshot. A nil or zero snapshot describes a host without devices. If no
// real host could give snapshot, New fails the test and names the field at fault.
//
// Outside a test, as in an example, tb can be nil. What would fail the test then panics,
// and the caller must call [Kernel.Close].
func New(tb TB, snapshot *inventory.Snapshot) *Kernel {
	k := &Kernel{tb: cmp.Or[TB](tb, noTest{})}
	k.tb.Helper()
	if runtime.GOOS == "windows" {
		k.check(errors.New("netlink cannot carry the error numbers of Windows"))
	}
	snapshot = cmp.Or(snapshot, &inventory.Snapshot{})
	var err error
	if k.machine, err = machine.New(snapshot); err != nil {
		k.check(fmt.Errorf("the snapshot makes no sense: %w", err))
	}
	k.options.AllNamespaces = slices.ContainsFunc(snapshot.Devices, func(d inventory.Device) bool { return d.NetNS != nil })
	k.options.NetdevCounters = snapshot.Parts&inventory.PartNetdevCounters != 0 || k.machine.HasNetdevCounters()
	k.tree = sync.OnceValues(k.writeTree)
	k.tb.Cleanup(k.Close)
	return k
}

// noTest is the TB of a Kernel outside a test.
type noTest struct{}

func (noTest) Helper()                           {}
func (noTest) Cleanup(func())                    {}
func (noTest) Fatalf(format string, args ...any) { panic(fmt.Sprintf(format, args...)) }

func (k *Kernel) check(err error) {
	k.tb.Helper()
	if err != nil {
		k.tb.Fatalf("rdmafake: %v", err)
	}
}

// change changes the host, or fails the test.
func (k *Kernel) change(f func(*machine.Machine) error) {
	k.tb.Helper()
	k.check(k.machine.Change(func() error { return f(k.machine) }))
}

func (k *Kernel) writeTree() (tree *files.Tree, err error) {
	err = k.machine.Change(func() (err error) {
		if tree, err = files.New(); err == nil {
			k.closeLater(tree)
			k.machine.Publish = func(stale machine.Stale) error { return tree.Update(k.machine, stale) }
		}
		return err
	})
	return tree, err
}

// closeLater adds c to what Close closes.
func (k *Kernel) closeLater(c io.Closer) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.opened = append(k.opened, c)
}

// Close shuts the fake down and deletes its files. Calls that hang, and all later ones on
// its Conns, Monitors and Hosts, fail with an error that matches [os.ErrClosed]. Close runs
// by itself when the test ends. Closing again does nothing.
func (k *Kernel) Close() {
	k.tb.Helper()
	k.machine.Close()
	k.mu.Lock()
	opened := k.opened
	k.opened = nil
	k.mu.Unlock()
	var err error
	for _, c := range opened {
		err = errors.Join(err, c.Close())
	}
	k.check(err)
}

// Conn returns a new connection in the host's own network namespace. The caller need not
// close it.
func (k *Kernel) Conn() *rdmanl.Conn {
	k.tb.Helper()
	return k.NetNS(nil).Conn()
}

// Config returns a new configuration with which [inventory.Open] opens the fake. It can be
// copied and changed, and still never reaches the real kernel. To look at another namespace,
// set its NetNS to the result of [NetNS.FD] and its AllNamespaces to false.
//
// SysRoot and ProcRoot name the fake's directories, which are also used if those fields
// are cleared. AllNamespaces and NetdevCounters are each set if the snapshot given to [New]
// has data that inventory reads only with that option. Later changes to the host, such as
// [Kernel.AddDevice], do not set them.
func (k *Kernel) Config() *inventory.Config {
	k.tb.Helper()
	tree, err := k.tree()
	k.check(err)
	s := system{k, tree}
	config := k.options
	config.SysRoot, config.ProcRoot = s.Roots()
	platform.Set(&config, s)
	return &config
}

// Device returns the device of that name in the host's own network namespace. It fails the
// test if there is none.
func (k *Kernel) Device(name string) *Device {
	k.tb.Helper()
	return k.NetNS(nil).Device(name)
}

// AddDevice adds a device, as loading its driver would. It treats device as [New] treats
// the devices of a snapshot, but ignores Index and assigns the next index. Only Name is
// required, and a nil NetNS means the host's own namespace.
func (k *Kernel) AddDevice(device inventory.Device) *Device {
	k.tb.Helper()
	d := &Device{kernel: k}
	k.change(func(m *machine.Machine) (err error) {
		d.device, err = m.Add(device)
		return err
	})
	return d
}

// AddNetdev adds a network interface to the host's own namespace, for [rdmanl.Conn.NewLink]
// and [inventory.Host.Find]. Apart from those added here, the host has only the interfaces
// that its ports name. If members are given, the interface is a bond of them, and any that do
// not exist are added too.
func (k *Kernel) AddNetdev(name string, members ...string) {
	k.tb.Helper()
	k.change(func(m *machine.Machine) error { return m.AddNetdev(name, members) })
}
