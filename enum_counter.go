package rdmanl

import (
	"fmt"
	"strings"
)

// A CounterMode is how QPs are bound to counters: not at all, as they are made,
// or by [Conn.BindQP].
type CounterMode uint32

// The values of [CounterMode].
const (
	CounterModeNone   CounterMode = 0 // RDMA_COUNTER_MODE_NONE
	CounterModeAuto   CounterMode = 1 // RDMA_COUNTER_MODE_AUTO
	CounterModeManual CounterMode = 2 // RDMA_COUNTER_MODE_MANUAL
)

var counterModeNames = names[CounterMode]{
	CounterModeNone:   "none",
	CounterModeAuto:   "auto",
	CounterModeManual: "manual",
}

// String returns a name such as "manual", or the number if it has none.
func (v CounterMode) String() string { return counterModeNames.format(v) }

// A CounterMask says what the QPs that share an automatic counter have in
// common: their type, the thread that made them, or both. Zero binds nothing.
type CounterMask uint32

// The bits of a [CounterMask].
const (
	CounterMaskQPType CounterMask = 1 << 0 // RDMA_COUNTER_MASK_QP_TYPE
	CounterMaskPID    CounterMask = 1 << 1 // RDMA_COUNTER_MASK_PID
)

// String returns a list such as "type,pid", with unknown bits in hexadecimal, or
// "off" for zero.
func (m CounterMask) String() string {
	var bits []string
	if m&CounterMaskQPType != 0 {
		bits = append(bits, "type")
	}
	if m&CounterMaskPID != 0 {
		bits = append(bits, "pid")
	}
	if unknown := m &^ (CounterMaskQPType | CounterMaskPID); unknown != 0 {
		bits = append(bits, fmt.Sprintf("%#x", uint32(unknown)))
	}
	if bits == nil {
		return "off"
	}
	return strings.Join(bits, ",")
}
