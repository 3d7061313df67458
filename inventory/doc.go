// Package inventory describes a host's RDMA devices the way an agent needs
// them: by name, with states in words, and joined with what only /sys and
// /proc know.
//
// Open a [Host] once and keep it. [Host.Find] looks a device up by name,
// netdev or PCI address, [Host.Snapshot] reads every device, [Host.Owners]
// tells which process holds what, and [Host.Watch] follows changes.
//
// Whatever the kernel does not report is absent: a nil pointer, a missing map
// key or an empty string, never a zero. A device that fails, vanishes or hangs
// costs only its own entry, which carries the error.
//
// Names come as the system has them and can hold any bytes. Escape them before
// they reach a terminal.
//
// Only [Host.SetOptionalCounters] needs a privilege or changes anything.
// Everything works on Linux 6.1 and later.
package inventory
