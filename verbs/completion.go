package verbs

import (
	"encoding/binary"
	"fmt"
)

// GRHSize is the number of bytes that a UD QP puts before each message that it
// receives. They end with the packet's IP header, and count in
// [Completion.Length].
const GRHSize = 40

// A Completion is the outcome of a work request. Unless Status is
// [StatusSuccess], only ID, QPN and Status are set.
type Completion struct {
	ID     uint64 // the ID that the request was posted with
	QPN    uint32 // the number of the local QP
	Status Status
	Op     Op
	Length uint32 // bytes moved
	SrcQPN uint32 // the sender of a datagram; otherwise 0

	// Imm is the immediate data of a received message, if HasImm.
	Imm    uint32
	HasImm bool
	// InvalidatedKey is the window key that a received message invalidated, or 0.
	InvalidatedKey uint32
}

func (e *cqe) decode() Completion {
	c := Completion{ID: e.id, QPN: e.qpn, Status: e.status}
	if c.Status != StatusSuccess {
		return c
	}
	c.Op, c.Length, c.SrcQPN = e.op, e.length, e.srcQPN
	// rxe sets wcWithImm on the sender's completion too, but fills in the data
	// only for the receiver.
	if e.flags&wcWithImm != 0 && e.op >= OpRecv {
		c.Imm, c.HasImm = binary.BigEndian.Uint32(e.extra[:]), true
	}
	if e.flags&wcWithInvalidate != 0 {
		c.InvalidatedKey = binary.NativeEndian.Uint32(e.extra[:])
	}
	return c
}

// Op is the kind of a completed request.
type Op uint32

// The kinds of completion. Sends and writes with immediate data or an
// invalidation complete as plain ones.
const (
	OpSend            Op = 0
	OpWrite           Op = 1
	OpRead            Op = 2
	OpCompareSwap     Op = 3
	OpFetchAdd        Op = 4
	OpBind            Op = 5
	OpLocalInvalidate Op = 6
	OpFlush           Op = 8
	OpAtomicWrite     Op = 9
	OpRecv            Op = 128
	OpRecvWriteImm    Op = 129 // a receive that the peer's WriteImm used up
)

var opNames = map[Op]string{
	OpSend: "send", OpWrite: "write", OpRead: "read", OpCompareSwap: "compare-and-swap",
	OpFetchAdd: "fetch-and-add", OpBind: "bind", OpLocalInvalidate: "local invalidate", OpFlush: "flush",
	OpAtomicWrite: "atomic write", OpRecv: "receive", OpRecvWriteImm: "receive of a write",
}

// String returns the kind in words, such as "fetch-and-add".
func (o Op) String() string { return nameOf(opNames, o, "operation") }

// Status says how a request ended. [CQ.Wait] returns any but StatusSuccess as
// an error, which [errors.Is] matches.
type Status uint32

// The statuses that rxe reports. After a failure an RC QP is in the error state,
// and its other requests end with StatusFlushed.
const (
	StatusSuccess          Status = 0
	StatusLocalLength      Status = 1
	StatusLocalOperation   Status = 2
	StatusLocalProtection  Status = 4
	StatusFlushed          Status = 5
	StatusBind             Status = 6
	StatusBadResponse      Status = 7
	StatusLocalAccess      Status = 8
	StatusRemoteInvalid    Status = 9
	StatusRemoteAccess     Status = 10
	StatusRemoteOperation  Status = 11
	StatusRetryExceeded    Status = 12
	StatusRNRRetryExceeded Status = 13
)

var statusNames = map[Status]string{
	StatusSuccess:          "success",
	StatusLocalLength:      "local length error",
	StatusLocalOperation:   "local QP operation error",
	StatusLocalProtection:  "local protection error",
	StatusFlushed:          "flushed: the QP is in the error state",
	StatusBind:             "window bind error",
	StatusBadResponse:      "bad response",
	StatusLocalAccess:      "local access error",
	StatusRemoteInvalid:    "the peer found the request invalid",
	StatusRemoteAccess:     "remote access error",
	StatusRemoteOperation:  "remote operation error",
	StatusRetryExceeded:    "the peer did not answer",
	StatusRNRRetryExceeded: "the peer had no receive posted",
}

// String returns the status in words, such as "remote access error".
func (s Status) String() string { return nameOf(statusNames, s, "status") }

// Error is the same as String.
func (s Status) Error() string { return s.String() }

func nameOf[T ~uint32](names map[T]string, v T, kind string) string {
	if name, ok := names[v]; ok {
		return name
	}
	return fmt.Sprintf("%s %d", kind, uint32(v))
}
