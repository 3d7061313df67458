package sysfs

import (
	"cmp"
	"syscall"
)

// VFs reads sriov_numvfs and sriov_totalvfs. The first waits for the function's lock, which the
// kernel holds while it adds VFs or recovers the card.
func (d *Device) VFs() (enabled, total int, _ error) {
	address, path, err := d.findFunction()
	if address == "" {
		return 0, 0, err
	}
	n, _, numberErr := d.dir.number(path+"sriov_numvfs", 16)
	most, _, err := d.dir.number(path+"sriov_totalvfs", 16)
	return int(n), int(most), cmp.Or(numberErr, err)
}

// FunctionNetdevs returns the netdevs of a PCI function, sorted by name. Representors are among them.
func (r Root) FunctionNetdevs(address string) ([]Netdev, error) {
	return inRoot(r, functionsDir+"/"+address+"/net", func(d *dir, path string) (all []Netdev, _ error) {
		names, err := d.list(path)
		for _, name := range names {
			// For a netdev that is being removed, netdev_show gives EINVAL and kernfs ENODEV.
			index, found, failure := d.number(path+"/"+name+"/ifindex", 32, syscall.EINVAL, syscall.ENODEV)
			if err = cmp.Or(err, failure); found {
				all = append(all, Netdev{Name: name, Index: uint32(index)})
			}
		}
		return all, err
	})
}
