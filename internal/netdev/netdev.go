// Package netdev reads how network interfaces are stacked, over rtnetlink, and
// their ethtool counters. It changes nothing and loads no module.
package netdev

import (
	"errors"
	"net"
	"net/netip"
)

// ErrUnsettled means that the interfaces changed during each of several attempts
// to read them.
var ErrUnsettled = errors.New("the network interfaces keep changing")

// tries limits those attempts.
const tries = 8

// A namespace is the ID by which the Conn's network namespace knows another one.
type namespace int64

// ownNamespace is no ID, since those have 32 bits.
const ownNamespace namespace = 1 << 32

// An id identifies an interface. An index means nothing outside its namespace.
type id struct {
	namespace namespace
	index     uint32
}

// A Link is a network interface.
type Link struct {
	Name         string
	HardwareAddr net.HardwareAddr
	// IPoIB is true for an IPoIB interface or partition, but not for a bond of them.
	IPoIB bool
	// Secondary is true for an IPoIB partition and a representor, whose card has another interface of its own.
	Secondary bool

	id           id
	kind         string // IFLA_INFO_KIND; empty for most hardware
	lower        id     // what a VLAN or the like is on; the index is 0 for other kinds
	master       id     // the index is 0 if there is none
	up           bool   // it has a carrier, and a bond does not count it as failed
	physPortName string
	settings     Settings
	carrierUps   uint32
	bonded       bool // the master is a bond, a team or Hyper-V's netvsc
}

// LocalLink returns an interface of the caller's namespace that is on no other.
func LocalLink(name string, index uint32) Link {
	return Link{Name: name, id: id{ownNamespace, index}, settings: Settings{Up: true}}
}

// IsUp returns the interface's administrative state.
func (l Link) IsUp() bool { return l.settings.Up }

// Index returns the interface's index, and whether that is an index of the Conn's
// namespace.
func (l Link) Index() (index uint32, local bool) { return l.id.index, l.id.namespace == ownNamespace }

// A Stack is an interface and those that its traffic can pass through.
type Stack struct {
	// Links starts with the interface itself, which is followed by all below it.
	// It is empty if there is no such interface.
	Links []Link
	// Bonds holds the bonds and teams that are not in Links, but have a member there.
	Bonds []Bond
	// Hidden is nil unless the stack goes on in a namespace that the caller lacks the
	// privilege to read.
	Hidden *Hidden
}

// Branches reports whether the stack can end in more than one interface.
func (s Stack) Branches() bool {
	ends := 0
	for _, l := range s.Links {
		if l.lower.index == 0 { // A bond or a bridge counts beside its members.
			ends++
		}
	}
	return ends > 1 || len(s.Bonds) > 0 || s.Hidden != nil
}

// A Bond is a bond or team, seen from one of its members.
type Bond struct {
	Link
	// MemberBus is that member's bus address as ethtool gives it, such as
	// "0000:3b:00.1". It is empty if there is none, or the member is in another namespace.
	MemberBus string
	// Others holds the other members, and all below them.
	Others []Link
}

// Hidden holds what can be seen of a part of a [Stack] that the caller lacks the privilege
// to read.
type Hidden struct {
	// Err is the kernel's refusal.
	Err error
	// Above holds the interfaces that are directly above that part.
	Above []Link
	// Addrs holds the IP addresses of the Stack's Links in the Conn's namespace, by name.
	Addrs map[string][]netip.Addr
}

// Details is what an interface says about the link below it.
type Details struct {
	// Speed is in bits per second, or 0 if ethtool gives none.
	Speed uint64
	// PhysPortName is such as "p0" or "pf0vf3", or empty.
	PhysPortName string
	// Uplink is true if that names a physical port. Representor repeats it if it names a function.
	Uplink      bool
	Representor string
	// Settings is nil if the interface has gone.
	Settings   *Settings
	CarrierUps uint32
	// Bond is the bond or team that the interface is, is stacked on or is a member of, or nil.
	Bond *BondDetails
}

// Settings is what an administrator has set on an interface.
type Settings struct {
	Up  bool
	MTU uint32
}

// BondDetails describes a bond or a team.
type BondDetails struct {
	Name     string
	Speed    uint64
	Members  []Member
	Settings Settings
	// Above is true if the interface that was asked about is one of the members.
	Above bool
}

// A Member is a member of a bond.
type Member struct {
	Name string
	Up   bool
}

// A Reader reads the interfaces of one network namespace. On Linux, Conn explains the methods.
type Reader interface {
	Lookup(name string) (*Link, error)
	Addrs() (map[netip.Addr][]uint32, error)
	HasAddress(netip.Addr) (bool, error)
	Stack(name string, step func() error) (Stack, error)
	WithAddress(netip.Addr) ([]Link, error)
	Counters(index uint32) (map[string]uint64, error)
	Describe(index uint32, step func() error) (Details, error)
	Close() error
}

// Failing returns a Reader that has no interfaces, and answers every request with err.
func Failing(err error) Reader { return failing{err} }

type failing struct{ err error }

func (f failing) Lookup(string) (*Link, error)                   { return nil, f.err }
func (f failing) Addrs() (map[netip.Addr][]uint32, error)        { return nil, f.err }
func (f failing) HasAddress(netip.Addr) (bool, error)            { return false, f.err }
func (f failing) Stack(string, func() error) (Stack, error)      { return Stack{}, f.err }
func (f failing) WithAddress(netip.Addr) ([]Link, error)         { return nil, f.err }
func (f failing) Counters(uint32) (map[string]uint64, error)     { return nil, f.err }
func (f failing) Describe(uint32, func() error) (Details, error) { return Details{}, f.err }
func (failing) Close() error                                     { return nil }
