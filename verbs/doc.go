// Package verbs offers libibverbs' operations on soft-RoCE devices, those of the
// kernel's rxe driver, in Go and without cgo. It is meant for tests and tools.
// A device of any other driver, siw included, gives
// [errors.ErrUnsupported], as does an operation that the running kernel lacks.
// rxe has neither TSO nor XRC, so they have no API here.
//
// [Open] a device, allocate a [PD], register memory with it, and make QPs:
// [PD.Pair] gives two that are connected to each other, and [QP.Connect]
// reaches a remote one. [QP.PostRecv], [QP.PostSend] and a [Batch] post work;
// [CQ.Poll] and [CQ.Wait] collect its completions. Package rdmatest gives a
// test a device of its own.
//
// # Requirements
//
// The package is tested on Linux 5.10 and later. Memory windows need 5.14, and
// sending datagrams 5.16. It needs the ib_uverbs module and permission to open
// the device's node in /dev/infiniband, but no capability. Without CAP_IPC_LOCK,
// registered memory counts against RLIMIT_MEMLOCK.
//
// # Before Linux 6.1
//
// Some RC requests would crash or hang these kernels, and give
// [errors.ErrUnsupported] instead:
//
//   - An atomic, unless the peer is on the same device, and [QPAttr.Timeout] and
//     [QPAttr.RNRRetry] have been 0 from before the QP's first send. To get that, change
//     the result of [QP.Query], and [QP.Modify] the QP through RESET to RTS. A QP grants
//     a peer on another device no [AccessRemoteAtomic].
//   - A send to a QP of the same device that has no receive posted. [Batch.Complete]
//     refuses it if it can see that, as for a peer in this process. Otherwise the send
//     fails with [StatusRNRRetryExceeded], because an RNRRetry of 7 becomes 0.
//
// # Safety
//
// All methods are safe for concurrent use, but a [Batch] belongs to one
// goroutine. Posting, polling and waiting go on while another call sleeps in the
// kernel, as [PD.CreateAH] and [QP.Connect] do when a peer does not answer. A Close
// waits for such a call on the same Context.
//
// Get each object from the function that creates it. The methods of a nil or zero
// Context, PD, QP or other object behave as if it were closed.
//
// Work requests name memory by region and offset, never by address, and are
// checked before the kernel sees them. A bad argument matches [os.ErrInvalid],
// and any use of a closed object [os.ErrClosed]. Closing an object that another
// depends on matches [syscall.EBUSY] and leaves it open; closing the Context
// frees everything. The garbage collector closes nothing.
package verbs
