package inventory

import (
	"cmp"
	"fmt"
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

// explainSandbox makes a sandbox's refusal of rtnetlink the error of a hidden part.
func explainSandbox(err error) error {
	if platform.IsForbidden(err) {
		return errs.New(errs.ErrHidden, "a sandbox forbids reading it (%v); allow rtnetlink", err)
	}
	return err
}

func (r *deviceReader) readNetdev(port *Port) error {
	return r.askNetdev(port, func(links netdev.Reader) error {
		d, err := links.Describe(port.NetdevIndex, r.step)
		if err != nil {
			return explainSandbox(err)
		}
		port.CarrierUps, port.PhysPortName = d.CarrierUps, d.PhysPortName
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
		settings, settingsErr := r.decidingSettings(port, d)
		if settings != nil {
			port.NetdevUp, port.MTU = &settings.Up, rdmaMTU(r.listed.Protocol, settings.MTU)
		}
		if isSwitchdev(r.listed.Device) {
			port.Uplink = d.Uplink
			if dir, _ := r.dir(); dir != nil { // The parts from sysfs report why there is none.
				port.Represents, err = dir.Represented(d.Representor)
			}
		}
		return cmp.Or(settingsErr, err)
	})
}

// decidingSettings returns the settings of the interface that gives a port its state and MTU. A
// card that has one device for a whole bond names a member and follows the bond, as in
// mlx5_query_port_roce. rxe and siw, which have no firmware, always follow the netdev that they name.
func (r *deviceReader) decidingSettings(port *Port, d netdev.Details) (*netdev.Settings, error) {
	if d.Settings == nil || d.Bond == nil || !d.Bond.Above || d.Bond.Settings == *d.Settings || r.listed.FWVersion == "" {
		return d.Settings, nil
	}
	dir, _ := r.dir() // The parts from sysfs report why there is none.
	switch spans, err := r.spansBond(dir, port, d.Bond); {
	case err != nil:
		return nil, err
	case spans:
		return &d.Bond.Settings, nil
	}
	return d.Settings, nil
}

// rdmaMTU follows iboe_get_mtu, which leaves room for RoCE's headers, and iw_query_port, which
// leaves none. It is zero if the netdev's MTU is.
func rdmaMTU(protocol string, netdevMTU uint32) int {
	if netdevMTU == 0 {
		return 0
	}
	headers := uint32(96)
	if protocol == "iw" {
		headers = 0
	}
	mtu := uint32(4096)
	for mtu > 256 && mtu+headers > netdevMTU {
		mtu /= 2
	}
	return int(mtu)
}

// netdevSpeed returns the speed of an Ethernet port by ethtool, or 0. A driver's own is that of
// one member of a bond, and ib_get_eth_speed rounds it to what InfiniBand has.
func (r *deviceReader) netdevSpeed(dir *sysfs.Device, port *Port) (uint64, error) {
	d := r.netdevs[port.Number]
	if d.Bond == nil || !d.Bond.Above {
		return d.Speed, nil
	}
	if spans, err := r.spansBond(dir, port, d.Bond); !spans {
		return d.Speed, err
	}
	return d.Bond.Speed, nil
}

// spansBond reports whether a port on a member of a bond sends through the whole bond. It does
// unless the other members have ports of their own. If dir is nil, only this device's are known.
func (r *deviceReader) spansBond(dir *sysfs.Device, port *Port, bond *netdev.BondDetails) (bool, error) {
	var others []string
	for _, m := range bond.Members {
		if m.Name != port.Netdev {
			others = append(others, m.Name)
		}
	}
	if slices.ContainsFunc(others, func(name string) bool { return hasNetdev(r.device, name) }) {
		return false, nil
	}
	if others == nil || dir == nil {
		return true, nil
	}
	hasOwn, err := dir.HasDeviceOn(others, r.listed.Name)
	return !hasOwn && err == nil, err
}
