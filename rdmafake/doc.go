// Package rdmafake is a host with RDMA devices, in memory, for unit tests. It needs no
// RDMA support and no privilege, and is not tied to Linux.
//
//	k := rdmafake.New(t, rdmafake.GPUNode(8))
//	devices, err := k.Conn().Devices()      // a real *rdmanl.Conn
//	host, err := inventory.Open(k.Config()) // a real *inventory.Host
//	k.Device("mlx5_3").SetPortState(1, rdmanl.PortStateDown)
//
// It answers netlink messages as Linux 7.3 does for root, and keeps a sysfs and a procfs
// in a temporary directory. So the code under test runs the library's own encoders,
// decoders and errors. It carries no traffic: for that, see package rdmatest.
//
// # Describing a host
//
// Any [inventory.Snapshot] describes a host: a preset such as [GPUNode], one written by
// hand, or the output of `rdmanl show -json` on a real machine, which [ReadSnapshot] reads.
// A snapshot taken of the fake equals the one that described it, except as follows:
//
//   - Time, CounterTimes and each device's Duration are measured again, and Parts is that of the call. To
//     read the same parts, pass the snapshot's to [inventory.Host.WithParts].
//   - A port's Traffic and Unused are computed again from its other fields. So is the choice
//     of the ports that show counters on a card in switchdev mode. A port that is down shows
//     no rate. A port without a Netdev has no MTU, nor anything else that a netdev gives.
//   - A device's Err and Unread keep their kinds and errnos, but their texts can differ. One
//     that reports a context's deadline makes the device hang. A port that the snapshot
//     lacks is there, with its link unread. A Conn meets only the failures of a port's link
//     and counters.
//   - Lists are sorted as inventory sorts them, and an empty map or list comes back as nil.
//   - Devices that share a netdev, a hop of a PCIe path or the rdma_cm node all report the same values for it.
//   - Functions always has the functions of the devices, and such a function goes with its last device.
//   - A GPU has only the fields that inventory reads of one. If one path has SingleNUMANode, all do.
//
// A snapshot written by hand needs only the devices' names. These gaps are filled in:
//
//   - If no device has an Index, the devices are numbered in order. So are a device's ports,
//     if none has a Number. A netdev without an index and a namespace without an inode get one.
//   - A device without ports gets one that is active. A port with a Rate and no State is active.
//   - A port with Traffic and no counters gets counters to match.
//   - The first port's link layer follows from Protocol. A device with several ports and
//     neither Protocol nor NodeType gets the protocol "roce" or "ib".
//   - A PCI function without a Path is directly below a host bridge, so it has no AER and no known distance.
//   - Unless Parts has PartSRIOV, the numbers of VFs and a VF's PFNetdev follow from the devices.
//   - Unless Parts has PartHost, there is a BootID, and InitialNetNS is true.
//   - An InfiniBand port whose PKeys is nil has the default key. A port without a GIDTable has a
//     healthy one if its device has a Protocol. If it has GIDs, they decide whether that is Usable.
//   - A netdev with an MTU is up, unless NetdevUp says otherwise.
//
// If the snapshot is Incomplete, so is every list of devices that a Host makes.
//
// A snapshot does not say which devices are software ones. The fake takes a device for rxe
// if its protocol is "roce", or for siw if it is "iw", provided that it has one port and no PCI,
// Firmware or Parent. Every other device is a card.
//
// # What is modelled
//
// A Conn can read devices, ports, counters, QP counters, resource totals, contexts, PDs,
// CQs, QPs, MRs, CM IDs, character devices and system settings. It can switch mlx5's optional
// counters, rename and move devices, set moderation and the system's modes, add and delete
// rxe and siw links, delete sub-devices, and monitor events. An [inventory.Host] reads
// the same, with sysfs and procfs. When a device moves to another network namespace, its
// netdev stays behind. Moving a device that has sub-devices hangs until they are deleted.
//
// Any other request fails with [errors.ErrUnsupported]. So does a request, from a Conn or a
// Host, for data that the snapshot lacks: the SRQs of a device that has some, the totals of
// a device that has no Resources, and a port's GIDs, unless it has some or
// [Device.SetGIDs] has been called.
//
// In results, the fields that a snapshot lacks are zero or nil: a device's capability flags, keys,
// sizes of CQs, users of PDs, and the ABI of a uverbs node.
// Where a result needs more than a snapshot says, the fake chooses:
//
//   - The objects that Resources counts have no known owner.
//   - Every QP is an RC QP, in state RTS unless [Device.AddOwner] says otherwise. It uses its
//     owner's first CQ, if the owner has one. Its sequence numbers are 0 until [Device.AdvanceQPs].
//   - The driver of a uverbs node is rxe, siw or that of the PCI function. A device without such
//     a node has no known driver, so its QPs are never known to stand still.
//   - A CM ID has only its ID and a port, which is the device's first. So no QP has a peer.
//   - Counters are sorted by name, with the optional ones last.
//   - A new rxe or siw link has no objects, standard counters or umad node.
//
// # Systems
//
// The package is written for Linux, macOS and the BSDs, and its tests have run only on
// Linux. The names of devices and counters become file names in the fake's sysfs. The test
// fails if the file system cannot hold one of them, as can happen on macOS, which ignores
// case and refuses bytes that are not UTF-8. On Windows, whose error numbers do not fit
// into netlink, [New] fails.
package rdmafake
