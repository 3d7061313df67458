package files

import (
	"maps"

	"github.com/rdmanl/rdmanl/rdmafake/internal/machine"
)

// A section is a set of entries that are listed together. No two have the same entry at the same
// time. One field is set, or none for the entries of the host itself.
type section struct {
	view    machine.View
	netNS   *machine.NetNS
	pid     int
	address string // on the PCI bus
}

// Update writes what has changed among the things that are stale. It leaves other files alone,
// so a test can add its own.
//
// A reader of the files can see an update half done. To let it notice that, uevent_seqnum
// changes first. The reader then checks over netlink, and that request waits until Update is
// over, because the Machine is locked.
func (t *Tree) Update(m *machine.Machine, stale machine.Stale) error {
	sections, bus := t.list(m, stale)
	// An entry can pass from one section to another, as when a device moves, and must then stay.
	want := listing{}
	for _, l := range sections {
		maps.Copy(want, l)
	}
	if err := t.write(t.seqnumFile(m), want[t.seqnumFile(m)]); err != nil {
		return err
	}
	for s, l := range sections {
		for name := range t.sections[s] {
			if _, ok := want[name]; !ok {
				if err := t.remove(name, want); err != nil {
					return err
				}
			}
		}
		if t.sections[s] = l; len(l) == 0 {
			delete(t.sections, s)
		}
	}
	for name, e := range want {
		if err := t.write(name, e); err != nil {
			return err
		}
	}
	for ns := range stale.Namespaces {
		t.noteNetNSFile(ns)
	}
	t.bus = bus
	return nil
}

// list returns the sections to write, and the bus that they show. A section that has gone is empty.
func (t *Tree) list(m *machine.Machine, stale machine.Stale) (map[section]listing, bus) {
	sections := make(map[section]listing)
	start := func(s section) listing {
		sections[s] = listing{}
		return sections[s]
	}
	for v := range stale.Views {
		if l := start(section{view: v}); m.Shows(v) {
			t.addView(l, m, v)
		}
	}
	for ns := range stale.Namespaces {
		if l := start(section{netNS: ns}); !ns.Hidden && m.ByID(ns.ID) != nil {
			t.addNetNSSysfs(l, m, ns)
			t.addNetNSProcess(l, ns)
		}
	}
	for pid := range stale.Processes {
		l := start(section{pid: pid})
		if p, ok := m.Process(pid); ok && machine.InProcfs(p) {
			t.addProcess(l, p)
		}
	}
	bus := t.bus
	if stale.Bus {
		bus, t.singleNUMANode = planBus(m, len(t.bus)+1)
		for address := range t.bus {
			if bus[address] == nil {
				start(section{address: address})
			}
		}
		for address, s := range bus {
			if !s.equal(t.bus[address]) {
				start(section{address: address}).addSlot(t.SysRoot(m.Initial()), address, s)
			}
		}
	}
	host := start(section{})
	t.addHostSysfs(host, m)
	t.addHostProcfs(host, m)
	return sections, bus
}
