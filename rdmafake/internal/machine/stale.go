package machine

// This file notes what a change has touched, so that Publish need not look at the rest.

// A View is a device as the sysfs of one namespace shows it.
type View struct {
	Device *Device
	NetNS  *NetNS
}

// Stale names what may have changed, come or gone since Publish last succeeded.
type Stale struct {
	Views      map[View]bool
	Namespaces map[*NetNS]bool
	Processes  map[int]bool // by PID
	// Bus stands for the PCI functions and their netdevs.
	Bus bool
}

func nothingStale() Stale {
	return Stale{Views: make(map[View]bool), Namespaces: make(map[*NetNS]bool), Processes: make(map[int]bool)}
}

// Shows reports whether a view's device and namespace exist, and the one sees the other.
func (m *Machine) Shows(v View) bool {
	return m.Has(v.Device) && m.ByID(v.NetNS.ID) != nil && m.sees(v.NetNS, v.Device)
}

// touch marks the views that the device has now.
func (d *Device) touch() {
	m := d.machine
	m.stale.Views[View{d, d.NetNS}] = true
	if !m.Exclusive {
		for _, ns := range m.Namespaces {
			m.stale.Views[View{d, ns}] = true
		}
	}
}

// touchNetNS is for a namespace that comes or goes.
func (m *Machine) touchNetNS(ns *NetNS) {
	m.stale.Namespaces[ns] = true
	if !m.Exclusive {
		for _, d := range m.Devices {
			m.stale.Views[View{d, ns}] = true
		}
	}
}

// touchNetdev marks the devices whose sysfs shows n.
func (m *Machine) touchNetdev(n *Netdev) {
	for _, d := range n.ipoibOf {
		d.touch()
	}
}

// touchFunction is for a device that comes or goes. A VF counts in its physical function's files.
func (m *Machine) touchFunction(d *Device) {
	f := d.Info.PCI
	if f == nil {
		return
	}
	m.stale.Bus = true
	if f.VF && m.Publish != nil { // Until then every device is stale.
		for _, pf := range m.Devices {
			if pf.Info.PCI != nil && pf.Info.PCI.Address == f.PFAddress {
				pf.touch()
			}
		}
	}
}
