package inventory

import (
	"fmt"
	"regexp"
	"slices"

	"github.com/rdmanl/rdmanl/internal/errs"
	"github.com/rdmanl/rdmanl/internal/netdev"
	"github.com/rdmanl/rdmanl/internal/platform"
	"github.com/rdmanl/rdmanl/internal/sysfs"
)

// A Bond is a bond or a team of network interfaces.
type Bond struct {
	Name string `json:"name"`
	// Members is sorted by name, and nil if there are none.
	Members []BondMember `json:"members,omitzero"`
}

// A BondMember is one interface of a [Bond].
type BondMember struct {
	Name string `json:"name"`
	// Up is true if it has a link that the bond can use, even if it only stands by.
	Up bool `json:"up"`
}

var errNoNetdev = errs.New(errs.ErrHidden, "the port has no netdev in this network namespace, so its rate is the driver's own figure; run in the namespace of its netdev")

// askNetdev calls read if the port has an Ethernet netdev.
func (r *deviceReader) askNetdev(port *Port, read func(netdev.Reader) error) error {
	switch {
	case port.LinkLayer == LinkLayerInfiniBand, port.Unused:
		return nil
	case port.NetdevIndex == 0 && port.LinkLayer == LinkLayerEthernet:
		return errNoNetdev
	case port.NetdevIndex == 0:
		return nil
	}
	if err := read(r.listed.Sockets.Netdevs()); err != nil {
		return fmt.Errorf("%s: %w", errs.Printable(port.Netdev), err)
	}
	return nil
}

// uplinkPattern matches the phys_port_name of a physical port, which can be split.
var uplinkPattern = regexp.MustCompile(`^p\d+(s\d+)?$`)

func (r *deviceReader) readNetdev(port *Port) error {
	return r.askNetdev(port, func(links netdev.Reader) error {
		d, err := links.Describe(port.NetdevIndex, r.step)
		if platform.IsForbidden(err) {
			return errs.New(errs.ErrHidden, "a sandbox forbids reading it (%v); allow rtnetlink", err)
		} else if err != nil {
			return err
		}
		if d.Bond != nil {
			port.Bond = &Bond{Name: d.Bond.Name}
			for _, m := range d.Bond.Members {
				port.Bond.Members = append(port.Bond.Members, BondMember(m))
			}
		}
		if r.netdevs == nil {
			r.netdevs = make(map[uint32]netdev.Details)
		}
		r.netdevs[port.Number] = d
		if !isSwitchdev(r.listed.Device) {
			return nil
		}
		port.Uplink = uplinkPattern.MatchString(d.PhysPortName)
		if dir, _ := r.dir(); dir != nil { // The parts from sysfs report why there is none.
			port.Represents, err = dir.Represented(d.PhysPortName)
		}
		return err
	})
}

// netdevSpeed returns the speed of an Ethernet port by ethtool, or 0. A driver's own is that of
// one member of a bond, and ib_get_eth_speed rounds it to what InfiniBand has.
func (r *deviceReader) netdevSpeed(dir *sysfs.Device, port *Port) (uint64, error) {
	d := r.netdevs[port.Number]
	if d.Bond == nil || !d.Bond.Above {
		return d.Speed, nil
	}
	// A device sends through the whole bond, unless the other members have their own.
	var others []string
	for _, m := range d.Bond.Members {
		if m.Name != port.Netdev {
			others = append(others, m.Name)
		}
	}
	if others == nil {
		return d.Bond.Speed, nil
	}
	isSibling := slices.ContainsFunc(others, func(name string) bool { return hasNetdev(r.device, name) })
	if hasOwn, err := dir.HasDeviceOn(others, r.listed.Name); hasOwn || isSibling || err != nil {
		return d.Speed, err
	}
	return d.Bond.Speed, nil
}
