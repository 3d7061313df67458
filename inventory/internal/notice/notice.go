// Package notice decodes the uevents and rtnetlink notices that can mean that an RDMA
// device has changed. They say where to look, and are never taken for a device's state.
package notice

import (
	"bytes"
	"path"
)

// A Uevent is about an RDMA device or its uverbs node.
//
// kobject_uevent_net_broadcast sends a device's uevents only to its own network namespace.
// In shared mode each other namespace hears of its own copy, which add_one_compat_dev
// makes. A uverbs node belongs to no namespace, so its uevents go to all that the initial
// user namespace owns. The node is removed and added again when its device moves.
type Uevent struct {
	// Device is the device's name, or "" for a uverbs node.
	Device string
	// Renamed is true if Device is a new name.
	Renamed bool
}

// DecodeUevent reports false for a uevent about anything else.
func DecodeUevent(datagram []byte) (_ Uevent, ok bool) {
	var action, devpath, subsystem []byte
	for field := range bytes.SplitSeq(datagram, []byte{0}) {
		switch key, value, _ := bytes.Cut(field, []byte("=")); string(key) {
		case "ACTION":
			action = value
		case "DEVPATH":
			devpath = value
		case "SUBSYSTEM":
			subsystem = value
		}
	}
	switch string(subsystem) {
	case "infiniband":
		return Uevent{Device: path.Base(string(devpath)), Renamed: string(action) == "move"}, true
	case "infiniband_verbs":
		return Uevent{}, true
	}
	return Uevent{}, false
}
