package wake

import (
	"bytes"
	"path"
)

// A uevent is about an RDMA device or its uverbs node.
//
// kobject_uevent_net_broadcast sends a device's uevents only to its own network namespace.
// In shared mode each other namespace hears of its own copy, which add_one_compat_dev
// makes. A uverbs node belongs to no namespace, so its uevents go to all that the initial
// user namespace owns. The node is removed and added again when its device moves.
type uevent struct {
	// device is the device's name, or "" for a uverbs node.
	device string
	// renamed is true if device is a new name.
	renamed bool
}

// decodeUevent reports false for a uevent about anything else.
func decodeUevent(datagram []byte) (_ uevent, ok bool) {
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
		return uevent{device: path.Base(string(devpath)), renamed: string(action) == "move"}, true
	case "infiniband_verbs":
		return uevent{}, true
	}
	return uevent{}, false
}
