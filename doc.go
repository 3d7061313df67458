// Package rdmanl talks to the Linux RDMA subsystem over netlink, as iproute2's
// rdma command does, in pure Go. It lists and changes devices, ports and links,
// reads the objects that processes hold and the hardware's counters, and
// receives events.
//
//	c, err := rdmanl.Open(nil)
//	if err != nil {
//		return err
//	}
//	defer c.Close()
//	devices, err := c.Devices()
//
// Requests name a device by its index. [Conn.DeviceByName] finds a device by its
// name, and package inventory by its netdev or PCI address.
//
// # Kernels and privilege
//
// Everything works on Linux 5.10 unless its documentation names a later kernel.
// The package never looks at the version: it asks, and reports a missing
// feature as [errors.ErrUnsupported]. On other systems it compiles, and [Open]
// fails in the same way.
//
// Reading needs no privilege, apart from raw dumps and memory keys. Those, and
// every change, need CAP_NET_ADMIN in the initial user namespace. The privilege
// must be the process's, since a call may run on any thread.
//
// # Results
//
// A pointer field is nil exactly when the kernel sent no such attribute. Any
// other absent field is zero, and an empty list is nil. Results share no memory
// that a later call writes. States and kinds are plain integers; convert them to
// get their names, as in QPState(qp.State).
//
// Every error from Open, a Conn or a Monitor is an [*Error], to be tested with
// [errors.Is].
//
// # Whole lists
//
// While objects are being destroyed, the kernel's dumps silently skip others
// and can repeat some. A whole list, here, holds every object that lived
// through the call exactly once; one that came or went meanwhile may be in it
// or not. If a list cannot be made whole, what was found is returned with an
// error that matches [ErrIncomplete]. docs/errors.md in the repository lists the
// few losses that give no error.
//
// Iterators such as [Conn.QPsSeq] keep the same promise without holding the
// list in memory. Breaking out is cheap, and the loop may call the Conn.
//
// # Owners
//
// An object made by a process has a PID, which is really the ID of the thread
// that made it, as the caller's PID namespace sees it. An object made by the
// kernel has the KernName of its module. It has neither if the thread has
// exited or is in a PID namespace that the caller cannot see. Package inventory
// turns these into processes and containers.
package rdmanl
