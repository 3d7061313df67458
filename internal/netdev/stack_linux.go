package netdev

import (
	"errors"
	"net/netip"

	"golang.org/x/sys/unix"
)

// Stack returns the stack of the interface with a name or alternative name. It
// calls step before each request, and stops if that fails.
func (c *Conn) Stack(name string, step func() error) (Stack, error) {
	top, err := c.Lookup(name)
	if top == nil {
		return Stack{}, err
	}
	w := walk{conn: c, step: step, seen: make(map[id]bool)}
	var s Stack
	if s.Links, err = w.descend(*top); err != nil {
		return Stack{}, err
	}
	if s.Hidden = w.hidden; s.Hidden != nil {
		if s.Hidden.Addrs, err = c.addrsByName(s.Links); err != nil {
			return Stack{}, err
		}
	}
	w.hidden = nil
	for _, l := range s.Links {
		if !l.bonded || w.seen[l.master] {
			continue
		}
		bond, err := w.bondOf(l)
		if err != nil {
			return Stack{}, err
		}
		if bond != nil {
			s.Bonds = append(s.Bonds, *bond)
		}
	}
	return s, nil
}

// A walk visits each interface once.
type walk struct {
	conn   *Conn
	step   func() error
	seen   map[id]bool
	hidden *Hidden
}

// descend returns top and all below it, leaving out those seen before.
func (w *walk) descend(top Link) ([]Link, error) {
	w.seen[top.id] = true
	links := []Link{top}
	for i := 0; i < len(links); i++ {
		below, err := w.below(links[i])
		if err != nil {
			return nil, err
		}
		for _, l := range below {
			if !w.seen[l.id] {
				w.seen[l.id] = true
				links = append(links, l)
			}
		}
	}
	return links, nil
}

// below returns the interfaces that are directly below l.
func (w *walk) below(l Link) ([]Link, error) {
	if err := w.step(); err != nil {
		return nil, err
	}
	if l.kind == "veth" || l.kind == "tun" {
		return nil, nil // These have no members, and a bridge can have thousands of them.
	}
	if l.lower.index == 0 {
		// A master of any kind counts. That of a VF on Hyper-V has no kind at all.
		return w.conn.members(l.id)
	}
	lower, err := w.conn.link(l.lower)
	if errors.Is(err, unix.EACCES) && l.lower.namespace != ownNamespace {
		if w.hidden == nil {
			w.hidden = &Hidden{Err: unix.EACCES}
		}
		w.hidden.Above = append(w.hidden.Above, l)
		return nil, nil
	}
	if lower == nil {
		return nil, err
	}
	return []Link{*lower}, nil
}

// bondOf returns nil if the member's bond has gone.
func (w *walk) bondOf(member Link) (*Bond, error) {
	master, err := w.conn.link(member.master)
	if master == nil {
		return nil, err
	}
	links, err := w.descend(*master)
	if err != nil {
		return nil, err
	}
	bond := &Bond{Link: *master, Others: links[1:]}
	if index, local := member.Index(); local {
		bond.MemberBus, err = w.conn.busAddress(index)
	}
	return bond, err
}

func (c *Conn) addrsByName(links []Link) (map[string][]netip.Addr, error) {
	all, err := c.addrs()
	byName := make(map[string][]netip.Addr)
	for _, l := range links {
		if index, local := l.Index(); local && all[index] != nil {
			byName[l.Name] = all[index]
		}
	}
	return byName, err
}
