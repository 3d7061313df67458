package hook

import (
	"net/netip"

	"github.com/rdmanl/rdmanl/internal/nlsock"
)

// SetSystem makes a Host that is opened with config, or with any copy of it, ask system
// in place of the operating system. Importing package inventory sets it. config is an
// *inventory.Config, a type that this package cannot name without an import cycle.
var SetSystem func(config any, system System)

// A System is a fake host, which answers what inventory would ask the operating system.
type System interface {
	// Roots returns the directories that stand for /sys and /proc.
	Roots() (sys, proc string)
	// NetNS returns the network namespace with that descriptor; 0 is the host's own.
	NetNS(fd int) (NetNS, error)
	// AllNetNS returns the namespaces that a search of procfs would find.
	AllNetNS() ([]NetNS, error)
	// ThreadExists reports whether the host has a thread with that ID.
	ThreadExists(thread uint32) bool
}

// A NetNS is a network namespace of a [System].
type NetNS struct {
	Inode  uint64
	Path   string
	IsHost bool // it is the host's own namespace
	// SysRoot is the directory that stands for the namespace's /sys. Process stands for
	// /proc/PID of a process that is in the namespace.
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

// Intercept gives a fake kernel a function to call before it handles each request, so that
// the project's tests can count requests and arrange races. The function may block, and may
// change the kernel. If it returns an errno, the kernel answers the request with that. Any
// other error makes the send fail.
//
// Importing package rdmafake sets Intercept. kernel is an *rdmafake.Kernel.
var Intercept func(kernel any, before func(Request) error)

// A Request is what [Intercept] shows of a message to the kernel.
type Request struct {
	// Command is one of the Cmd constants of package nldev.
	Command uint16
	Dump    bool
	// Device and Port are nil if the request names none.
	Device, Port *uint32
}
