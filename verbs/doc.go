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
// Linux 5.10's rxe has two bugs. An RC send to a QP on the same device spins in
// the kernel, and its call does not return, until that QP has a receive: post the
// receive first. And a write that the peer refuses never completes.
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
