package sysfs

import (
	"slices"
	"syscall"

	"github.com/rdmanl/rdmanl/internal/lazy"
)

// HasDeviceOn reports whether an RDMA device other than the named one is on any of the network
// interfaces. It asks no driver anything.
func (d *Device) HasDeviceOn(netdevs []string, except string) (bool, error) {
	other := func(name string) bool { return name != except }
	// A card's devices are beside its interfaces.
	for _, netdev := range netdevs {
		if names, err := d.dir.list("subsystem/../net/" + netdev + "/device/infiniband"); slices.ContainsFunc(names, other) || err != nil {
			return err == nil, err
		}
	}
	// rxe names its interface in a file, and siw in its only GID.
	names, err := d.dir.list("subsystem")
	for _, name := range slices.DeleteFunc(names, func(name string) bool { return !other(name) }) {
		if card, err := d.dir.linkName("subsystem/" + name + "/device"); err != nil {
			return false, err
		} else if card != "" {
			continue // Its GID can name an interface of a pod.
		}
		for _, file := range []string{"/parent", "/ports/1/gid_attrs/ndevs/0"} {
			if on, err := d.dir.text("subsystem/"+name+file, syscall.ENODEV, syscall.EINVAL); slices.Contains(netdevs, on) || err != nil {
				return err == nil, err
			}
		}
	}
	return false, err
}

// representorPattern matches the phys_port_name of a representor of a function on this host.
var representorPattern = lazy.Regexp(`^(?:c0)?pf([0-7])(vf|sf)(\d+)$`)

// Represented returns the PCI address of the VF, or the name of the sub-function, for which a
// netdev with that phys_port_name stands. It is empty for any other name.
func (d *Device) Represented(physPortName string) (string, error) {
	m := representorPattern().FindStringSubmatch(physPortName)
	if m == nil {
		return "", nil
	}
	address, _, err := d.findFunction()
	if address == "" {
		return "", err
	}
	// With VF LAG the device also has the ports of the card's other physical functions.
	pf := "device/../" + address[:len(address)-1] + m[1] + "/"
	if m[2] == "vf" {
		return d.dir.linkName(pf + "virtfn" + m[3])
	}
	names, err := d.dir.list(pf)
	for _, name := range slices.DeleteFunc(names, func(name string) bool { return !IsSubFunction(name) }) {
		if number, err := d.dir.text(pf + name + "/sfnum"); number == m[3] || err != nil {
			return name, err
		}
	}
	return "", err
}
