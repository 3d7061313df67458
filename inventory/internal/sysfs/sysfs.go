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
	"syscall"
)

// A Root is the directory where sysfs is mounted.
type Root string

func (r Root) classDir(class string) string { return string(r) + "/class/" + class }

// HasRDMA reports whether r is a sysfs that has the class of RDMA devices.
func (r Root) HasRDMA() (bool, error) { return cwd.exists(r.classDir("infiniband")) }

// UeventSeqnum returns the number of the last uevent, or "" if r does not show it or
// a sandbox forbids reading it.
func (r Root) UeventSeqnum() (string, error) {
	return cwd.text(string(r)+"/kernel/uevent_seqnum", syscall.EACCES, syscall.EPERM)
}

// A Device is the open directory of an RDMA device. It stays with that device
// through renames.
type Device struct{ dir *dir }

// OpenDevice returns nil if r shows no device with that name and node GUID. The
// GUID matters because another network namespace's sysfs can have another device
// of the same name.
func (r Root) OpenDevice(name string, guid uint64) (*Device, error) {
	if strings.Contains(name, "/") || name == "." || name == ".." {
		return nil, nil // ib_device_rename allows these names, but no path leads there.
	}
	d, err := cwd.open(r.classDir("infiniband/" + name))
	if d == nil {
		return nil, err
	}
	if same, err := mayHaveGUID(d, guid); !same {
		d.close()
		return nil, err
	}
	return &Device{d}, nil
}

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

// Close releases the directory. It does nothing for a nil Device.
func (d *Device) Close() {
	if d != nil {
		d.dir.close()
	}
}
