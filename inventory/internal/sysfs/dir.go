package sysfs

import (
	"slices"
	"strconv"
)

// Number returns a decimal attribute.
func (d *Dir) Number(path string) (uint64, bool) {
	n, err := strconv.ParseUint(d.Text(path), 10, 64)
	return n, err == nil
}

// List returns the sorted names in a subdirectory.
func (d *Dir) List(path string) []string {
	sub := d.Open(path)
	if sub == nil {
		return nil
	}
	defer sub.Close()
	names := sub.Names()
	slices.Sort(names)
	return names
}
