package hook

import (
	"net/netip"

	"github.com/rdmanl/rdmanl/internal/nlsock"
)

// SetSystem makes a Host that is opened with config, or with any copy of it, ask system
// in place of the operating system. Importing package inventory sets it. config is an
// *inventory.Config, a type that this package cannot name without an import cycle.
var SetSystem func(config any, system System)

// A System is a host in memory.
type System interface {
	// Roots returns the directories that stand for /sys and /proc.
	Roots() (sys, proc string)
	// NetNS returns the network namespace with that descriptor; 0 is the host's own.
	NetNS(fd int) (NetNS, error)
	// AllNetNS returns the namespaces that a search of procfs would find.
	AllNetNS() ([]NetNS, error)
	ThreadExists(thread uint32) bool
}

// A NetNS is a network namespace of a [System].
type NetNS struct {
	Inode  uint64
	Path   string
	IsHost bool
	// SysRoot is its own sysfs, and Process the directory of a process in it, as in procfs.
	SysRoot, Process string

	Dialer         nlsock.Dialer
	ListenTo       func(nlsock.Broadcast) (nlsock.Listener, error)
	Netdevs        func() ([]Netdev, error)
	NetdevCounters func(index uint32) (map[string]uint64, error)
	NetdevAddrs    func(name string) ([]netip.Addr, error)
}

// A Netdev is a network interface of a [NetNS].
type Netdev struct {
	Name  string
	Index uint32
	// Bond is the index of the bond that it is a member of, or 0.
	Bond uint32
	// Bus is the PCI address of its card, or "".
	Bus string
}

// Intercept makes a fake kernel call before ahead of each request, so that the project's
// tests can count requests and arrange races. before may block, and may change the
// kernel. An errno that it returns is the answer to the request, and any other error is
// that of sending it. Importing package rdmafake
// sets Intercept, and kernel is an *rdmafake.Kernel.
var Intercept func(kernel any, before func(Request) error)

// A Request is what [Intercept] shows of a message to the kernel.
type Request struct {
	// Command is one of the Cmd constants of package nldev.
	Command uint16
	Dump    bool
	// Device and Port are nil if the request names none.
	Device, Port *uint32
}
