// Package inventory describes a host's RDMA devices the way an agent needs
// them: by name, with states in words, and joined with what only /sys and
// /proc know.
//
// Open a [Host] once and keep it. [Host.Find] looks a device up by name,
// network interface or PCI address, [Host.Snapshot] reads every device,
// [Host.Owners] tells which process, job or pod holds what, [Host.QPs] gives each
// QP with its owner and peer, and [Host.Watch] follows changes. [RatesBetween] turns
// two snapshots into traffic and faults per second, and [ProgressBetween] tells whose QPs moved.
//
// A Host reads one network namespace. With [Config.AllNamespaces] it reads them all,
// and so also sees the devices that were moved into pods.
//
// A snapshot consists of [Part]s, which [Host.WithParts] chooses. A value that the device
// does not have is absent: a nil pointer, a missing map key or an empty string. A zero
// counter is a real zero. A part that was asked for and could not be read or seen is in
// [Device.Unread].
//
// A device that fails, vanishes or hangs affects only its own entry, which
// carries the error and keeps what could be read.
//
// Names come as the system has them and can hold any bytes. Escape them before
// they reach a terminal.
//
// Only [Host.SetOptionalCounters] changes anything. Only it, [Config.NetNS] and
// [Config.AllNamespaces] require a privilege, though [Host.Find] can tell more about
// a pod's interfaces with CAP_NET_ADMIN.
// SetOptionalCounters needs Linux 5.16, and all else works on 5.10 and later.
package inventory
