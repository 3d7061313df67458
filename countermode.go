package rdmanl

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/rdmanl/rdmanl/internal/nlsock"
)

// CounterConfig is how a port binds QPs to counters.
type CounterConfig struct {
	// Mode is [CounterModeNone] until automatic binding is set or a QP is
	// bound by hand.
	Mode CounterMode
	// Mask says what QPs that share a counter have in common. It is zero
	// except in auto mode.
	Mask CounterMask
	// Opcounters reports whether optional counters are bound too. It is false
	// except in auto mode, and before Linux 7.3.
	Opcounters bool
}

// CounterModeReq is the argument of [Conn.CounterMode].
type CounterModeReq struct {
	// DevIndex and PortIndex select the port.
	DevIndex  uint32
	PortIndex uint32
}

// CounterMode returns how a port binds QPs to counters. It needs no privilege.
func (c *Conn) CounterMode(req CounterModeReq) (CounterConfig, error) {
	r := &request{
		op: "get counter mode of", cmd: cmdStatGet,
		// The kernel wants a mode in the request, and ignores its value.
		attrs: onQPCounters(req.DevIndex, req.PortIndex).u32(attrStatMode, uint32(CounterModeNone)),
	}
	if err := c.pool.Acquire(c.ctx, counterModeTurn); err != nil {
		return CounterConfig{}, c.diagnose(r, err)
	}
	// The turn lasts while the request is in the kernel, even if the caller stops
	// waiting. The timer also ends the turn of a request that is never sent.
	endTurn := sync.OnceFunc(func() { <-counterModeTurn })
	timer := time.AfterFunc(maxCounterModeTurn, endTurn)
	var config CounterConfig
	err := c.runToEnd(r, func(c *Conn) (err error) {
		config, err = readCounterMode(c, r)
		timer.Stop()
		endTurn()
		return err
	})
	if err != nil {
		return CounterConfig{}, err
	}
	return config, nil
}

// counterModeTurn lets one CounterMode call into the kernel at a time, because
// stat_get_doit_qp builds its answer in static variables.
var counterModeTurn = make(chan struct{}, 1)

// maxCounterModeTurn ends the turn of a call that is stuck in the kernel.
const maxCounterModeTurn = 100 * time.Millisecond

// readCounterMode asks until two answers in a row agree. Turns do not keep out
// other processes, or a stuck request that wakes up, but each such request can
// spoil only the one answer that it coincides with. A wrong result would need two
// answers to be spoiled in the same way.
func readCounterMode(c *Conn, r *request) (CounterConfig, error) {
	const maxReads = 8
	var previous CounterConfig
	for n := range maxReads {
		config, err := readBare(c, r, decodeCounterConfig)
		if err != nil || n > 0 && config == previous {
			return config, err
		}
		previous = config
	}
	return CounterConfig{}, &Error{Op: r.describe(), Errno: syscall.EAGAIN,
		cause: because(nil, "the kernel's answer keeps changing (try again)")}
}

// onQPCounters starts the attributes of a request about a port's QP counters.
func onQPCounters(dev, port uint32) attrs {
	return onPort(dev, port).u32(attrStatRes, uint32(attrResQP))
}

func decodeCounterConfig(d *decoder, b []byte) (c CounterConfig) {
	d.require(b, attrStatMode)
	for w := d.walk(b); w.next(); {
		switch w.typ() {
		case attrStatMode:
			c.Mode = CounterMode(w.u32())
		case attrStatAutoModeMask:
			c.Mask = CounterMask(w.u32())
		case attrStatOpcounterEnabled:
			c.Opcounters = w.bool()
		}
	}
	return c
}

// SetAutoCounterModeReq is the argument of [Conn.SetAutoCounterMode].
type SetAutoCounterModeReq struct {
	// DevIndex and PortIndex select the port.
	DevIndex  uint32
	PortIndex uint32
	// Mask says which QPs share a counter. Zero turns automatic binding off.
	Mask CounterMask
	// Opcounters binds the optional counters too. It needs Linux 7.3, and is
	// ignored if Mask is zero.
	Opcounters bool
}

// SetAutoCounterMode makes a port bind each new QP of a process to a counter.
// Setting a mask fails with EBUSY while a QP is bound. It needs CAP_NET_ADMIN
// and a driver with port counters; rxe keeps the mode but never binds.
//
// Linux 5.10 gives EINVAL in place of EBUSY. It also cannot replace one mask with
// another, and the error then matches [errors.ErrUnsupported]: turn automatic
// binding off in between.
func (c *Conn) SetAutoCounterMode(req SetAutoCounterModeReq) error {
	err := c.write(&request{
		op: "set counter mode of", cmd: cmdStatSet, explain: req.explain,
		// Off is auto mode with no mask. Any other mode means "bind a QP".
		attrs: onQPCounters(req.DevIndex, req.PortIndex).
			u32(attrStatMode, uint32(CounterModeAuto)).
			u32(attrStatAutoModeMask, uint32(req.Mask)).
			option(attrStatOpcounterEnabled, req.Opcounters && req.Mask != 0),
	}, nlsock.Reply)
	if errors.Is(err, errModeIsSet) {
		return nil
	}
	return err
}

// errModeIsSet is the cause when the kernel refuses the mode that a port already has.
var errModeIsSet = errors.New("the mode is already set")

var qpIsBound = because(nil, "a QP is bound to a counter (unbind or destroy it first)")

func (req SetAutoCounterModeReq) explain(c *Conn, refusal *nlsock.KernelError) cause {
	switch refusal.Errno {
	case syscall.EOPNOTSUPP:
		return lacks(portCounters)
	case syscall.EBUSY:
		return qpIsBound
	case syscall.EINVAL:
		// Only attribute validation sends a text, and only Opcounters can fail it.
		if req.Opcounters && refusal.Text != "" {
			return because(errors.ErrUnsupported, "this kernel cannot bind optional counters (leave Opcounters false, or upgrade it)")
		}
		if req.Mask&^(CounterMaskQPType|CounterMaskPID) != 0 {
			return because(os.ErrInvalid, "the kernel does not know every bit of mask %#x", uint32(req.Mask))
		}
		return req.explainByMode(c)
	}
	return cause{}
}

// explainByMode covers Linux 5.10, whose rdma_counter_set_auto_mode sets a mask
// only on a port that has no mode, and clears it only in auto mode.
func (req SetAutoCounterModeReq) explainByMode(c *Conn) cause {
	config, err := c.CounterMode(CounterModeReq{DevIndex: req.DevIndex, PortIndex: req.PortIndex})
	switch {
	case err != nil:
		return cause{}
	case config.Mask == req.Mask && config.Opcounters == (req.Opcounters && req.Mask != 0):
		return cause{kind: errModeIsSet}
	case config.Mode == CounterModeManual:
		return qpIsBound
	case config.Mode == CounterModeAuto && req.Mask != 0 && !req.Opcounters:
		return because(errOldKernel, "this kernel cannot replace one mask with another (set a zero Mask first)")
	}
	return cause{}
}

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
