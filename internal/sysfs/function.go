package sysfs

import (
	"cmp"
	"errors"
	"slices"
	"strings"
	"syscall"
)

// functionsDir has a link to each PCI function. Every network namespace's sysfs shows them all.
const functionsDir = "bus/pci/devices"

// A Function is a PCI function that is no VF.
type Function struct {
	PCI
	Class     string // class: six hexadecimal digits
	HasDevice bool   // whether the directory infiniband exists
}

// HasBuses reports whether r shows the host's buses, among which PCI can be missing.
func (r Root) HasBuses() (bool, error) { return inRoot(r, "bus", (*dir).exists) }

// Functions returns, in the order of their addresses, the functions that have an RDMA device or
// whose class starts with one of the prefixes. With an error it returns those that it could read.
//
// It reads only what the kernel has cached, and no file that takes a function's lock.
func (r Root) Functions(step func() error, classes []string) ([]Function, error) {
	return inRoot(r, functionsDir, func(d *dir, path string) (all []Function, _ error) {
		bus, err := d.open(path)
		if bus == nil {
			return nil, err
		}
		defer bus.close()
		addresses, err := bus.names()
		// A domain can have more than four digits.
		slices.SortStableFunc(addresses, func(a, b string) int { return len(a) - len(b) })
		for _, address := range addresses {
			if err := step(); err != nil {
				return all, err
			}
			f, failure := bus.function(address, classes)
			if errors.Is(failure, syscall.ENODEV) { // It is leaving the bus.
				continue
			}
			if err = cmp.Or(err, failure); f != nil {
				all = append(all, *f)
			}
		}
		return all, err
	})
}

func (d *dir) function(address string, classes []string) (*Function, error) {
	if vf, err := d.exists(address + "/physfn"); vf || err != nil {
		return nil, err
	}
	// The driver core keeps this directory for as long as a device is in it. Each network
	// namespace's sysfs has it, and hides only the devices inside.
	hasDevice, deviceErr := d.exists(address + "/infiniband")
	class, err := d.text(address + "/class")
	class = strings.TrimPrefix(class, "0x")
	wanted := hasDevice || slices.ContainsFunc(classes, func(prefix string) bool { return strings.HasPrefix(class, prefix) })
	if err = cmp.Or(deviceErr, err); !wanted || err != nil {
		return nil, err
	}
	pci, err := d.pci(address, address+"/")
	if pci == nil || pci.VF { // A new VF gets its link last.
		return nil, err
	}
	return &Function{*pci, class, hasDevice}, nil
}
