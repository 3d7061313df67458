// Package sysfs reads what /sys says about RDMA devices.
//
// A value is absent, which is a zero result with a nil error, only when the
// kernel says that there is none: the file does not exist, or its show function
// gives the errno that it uses for that case. Every other failure is an error
// that wraps an [io/fs.PathError].
//
// The files of a device that is being removed stop existing too. Only netlink
// can tell that case apart, so it is left to the caller.
package sysfs

import (
	"strconv"
	"strings"
)

// A Device is the open directory of an RDMA device. It stays with that device
// through renames.
type Device struct{ dir *dir }

// OpenDevice returns nil if r shows no device with that name and node GUID. The
// GUID matters because another network namespace's sysfs can have another device
// of the same name.
func (r Root) OpenDevice(name string, guid uint64) (*Device, error) {
	if !CanShow(name) {
		return nil, nil
	}
	d, err := inRoot(r, "class/infiniband/"+name, (*dir).open)
	if d == nil {
		return nil, err
	}
	if same, err := mayHaveGUID(d, guid); !same {
		d.close()
		return nil, err
	}
	return &Device{d}, nil
}

// CanShow reports false for the names that ib_device_rename allows, but no path leads to.
func CanShow(name string) bool { return !strings.Contains(name, "/") && name != "." && name != ".." }

func mayHaveGUID(d *dir, guid uint64) (bool, error) {
	text, err := d.text("node_guid")
	if text == "" {
		return err == nil, err
	}
	shown, err := strconv.ParseUint(strings.ReplaceAll(text, ":", ""), 16, 64)
	if err != nil {
		return false, d.malformed("node_guid", text)
	}
	return shown == guid, nil
}

// Parent returns the name of what the device is on, such as a PCI function. It is "" for a
// software device.
func (d *Device) Parent() (string, error) { return d.dir.linkName("device") }

// HasSibling reports whether the uverbs node of that name is on the device's parent too.
func (d *Device) HasSibling(uverbs string) (bool, error) {
	return d.dir.exists("device/infiniband_verbs/" + uverbs)
}

// Close releases the directory. It does nothing for a nil Device.
func (d *Device) Close() {
	if d != nil {
		d.dir.close()
	}
}
