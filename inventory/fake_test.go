//go:build linux

package inventory_test

import (
	"cmp"
	"math"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/hook"
	"github.com/rdmanl/rdmanl/internal/nldev"
	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/inventory"
	"github.com/rdmanl/rdmanl/rdmafake"
)

// This file opens Hosts on rdmafake, and lets a test see and fail their requests.

// roce describes a device with one active port.
func roce(index uint32, name, netdev string) inventory.Device {
	return inventory.Device{
		Index: index, Name: name, NodeType: rdmanl.NodeTypeCA, Protocol: "roce", NodeGUID: 0x1000 + rdmanl.GUID(index),
		Ports: []inventory.Port{{Number: 1, State: rdmanl.PortStateActive, PhysState: rdmanl.PhysStateLinkUp, Netdev: netdev}},
	}
}

// fakeHost returns a Host over the devices, and its kernel.
func fakeHost(t *testing.T, config inventory.Config, devices ...inventory.Device) (*inventory.Host, *rdmafake.Kernel) {
	t.Helper()
	k := rdmafake.New(t, &inventory.Snapshot{Devices: devices})
	return openFake(t, k, config), k
}

// openFake is openHost for k. Roots that config leaves empty are k's own.
func openFake(t *testing.T, k *rdmafake.Kernel, config inventory.Config) *inventory.Host {
	t.Helper()
	c := *k.Config()
	c.NetNS, c.AllNamespaces, c.Transient = config.NetNS, config.AllNamespaces, config.Transient
	c.SysRoot, c.ProcRoot = config.SysRoot, config.ProcRoot
	c.Filter, c.Omit, c.NetdevCounters = config.Filter, config.Omit, config.NetdevCounters
	c.Timeout, c.PollInterval = config.Timeout, config.PollInterval
	return openHost(t, c)
}

// missing returns a path at which there is nothing.
func missing(t *testing.T) string { return filepath.Join(t.TempDir(), "missing") }

// rename can be called from any goroutine.
func rename(t *testing.T, k *rdmafake.Kernel, device uint32, name string) {
	t.Helper()
	if err := k.Conn().Rename(rdmanl.RenameReq{DevIndex: device, DevName: name}); err != nil {
		t.Error(err)
	}
}

// A request is a kind of message to the kernel.
type request struct {
	command uint16
	dump    bool
}

var (
	getSys           = request{command: nldev.CmdSysGet}
	getDevice        = request{command: nldev.CmdGet}
	getPort          = request{command: nldev.CmdPortGet}
	getResources     = request{command: nldev.CmdResGet}
	getCounters      = request{command: nldev.CmdStatGet}
	getCounterStatus = request{command: nldev.CmdStatGetStatus}
	setCounters      = request{command: nldev.CmdStatSet}

	listDevices  = request{nldev.CmdGet, true}
	listContexts = request{nldev.CmdResCtxGet, true}
	listPDs      = request{nldev.CmdResPDGet, true}
	listCQs      = request{nldev.CmdResCQGet, true}
	listQPs      = request{nldev.CmdResQPGet, true}
	listMRs      = request{nldev.CmdResMRGet, true}
	listCMIDs    = request{nldev.CmdResCMIDGet, true}
)

// noDevice is the device of a request that names none.
const noDevice = math.MaxUint32

// errDriver is an errno to which neither rdmanl nor this package gives a meaning.
const errDriver = syscall.EREMOTEIO

// An interceptor runs before each request, and can block, change the kernel or return
// an error. An errno is the kernel's answer, and any other error is the socket's.
type interceptor func(r request, device uint32) error

// intercept replaces k's interceptor.
func intercept(k *rdmafake.Kernel, before interceptor) {
	hook.Intercept(k, func(r hook.Request) error {
		return before(request{r.Command, r.Dump}, *cmp.Or(r.Device, test.Ptr[uint32](noDevice)))
	})
}

// refusing gives each kind of request its error, on every device.
type refusing map[request]error

func (errs refusing) before(r request, _ uint32) error { return errs[r] }

// failing fails one kind of request to one device, with errDriver.
func failing(kind request, index uint32) interceptor {
	return func(r request, device uint32) error {
		if r == kind && device == index {
			return errDriver
		}
		return nil
	}
}

// failPort fails the request for one port of one device. It replaces k's interceptor.
func failPort(k *rdmafake.Kernel, device, port uint32) {
	hook.Intercept(k, func(r hook.Request) error {
		if r.Command == nldev.CmdPortGet && r.Port != nil && *r.Device == device && *r.Port == port {
			return errDriver
		}
		return nil
	})
}
