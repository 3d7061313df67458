package rdmanl

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"syscall"

	"github.com/rdmanl/rdmanl/internal/nlsock"
)

// A QPCounter is a set of hardware counters for some of a port's QPs.
type QPCounter struct {
	// Port is the port that it counts on.
	Port uint32
	// ID identifies it on its device. Zero is a valid ID.
	ID uint32
	// Mode says whether it was made automatically or by [Conn.BindQP].
	Mode CounterMode
	// QPType is the [QPType] of its QPs. It is nil unless the counter was made
	// under [CounterMaskQPType].
	QPType *uint8
	// PID and KernName give the owner of its QPs. They are zero unless the
	// counter was made under [CounterMaskPID].
	PID      uint32
	KernName string
	// QPs holds the numbers of the QPs that are bound to it.
	QPs []uint32
	// Counters holds its values.
	Counters []Counter
}

// QPCounterReq selects the QP counters of a device, or one of them.
type QPCounterReq struct {
	// DevIndex selects the device.
	DevIndex uint32
	// PortIndex filters a list by port, unless it is 0. A single get needs it.
	PortIndex uint32
	// CounterID is the [QPCounter.ID] for a single get. Lists ignore it.
	CounterID uint32
	// DriverDetails has no effect: no counter is private to a driver.
	DriverDetails bool
}

func (r QPCounterReq) selector() selector {
	return selector{dev: r.DevIndex, port: r.PortIndex, id: r.CounterID}
}

var qpCounters = kind[QPCounter]{
	layout: layout{
		noun: "QP counter", cmd: cmdStatGet, statRes: attrResQP,
		table: attrStatCounter, entry: attrStatCounterEntry, id: attrStatCounterID, perPort: true, unbounded: true,
	},
	decode: decodeQPCounter,
}

// QPCounters returns the whole list of a device's QP counters, by ID. It is
// empty on a driver that cannot bind QPs. It needs no privilege.
func (c *Conn) QPCounters(req QPCounterReq) ([]QPCounter, error) {
	return qpCounters.list(c, req.selector())
}

// QPCounter returns one QP counter. It needs no privilege.
func (c *Conn) QPCounter(req QPCounterReq) (QPCounter, error) {
	return qpCounters.get(c, req.selector())
}

func decodeQPCounter(d *decoder, b []byte) (v QPCounter) {
	for w := d.walk(b); w.next(); {
		switch w.typ() {
		case attrPortIndex:
			v.Port = w.u32()
		case attrStatCounterID:
			v.ID = w.u32()
		case attrStatMode:
			v.Mode = CounterMode(w.u32())
		case attrResType:
			v.QPType = w.u8Ptr()
		case attrResQP:
			v.QPs = entries(w, attrResQPEntry, func(d *decoder, b []byte) uint32 { return decodeQPRange(d, b).Min })
		case attrStatHWCounters:
			v.Counters = entries(w, attrStatHWCounterEntry, decodeCounter)
		default:
			w.common(&v.PID, &v.KernName, nil)
		}
	}
	return v
}

// BindQPReq is the argument of [Conn.BindQP].
type BindQPReq struct {
	// DevIndex and PortIndex select the port.
	DevIndex  uint32
	PortIndex uint32
	// LQPN is the [QP.QPN].
	LQPN uint32
	// CounterID selects the counter. Nil makes a new one.
	CounterID *uint32
}

// BindQP binds a QP to a counter, and returns the counter's ID. The port must
// not be in auto mode. It needs CAP_NET_ADMIN, and a driver that can bind: mlx5
// or ionic.
func (c *Conn) BindQP(req BindQPReq) (uint32, error) {
	b := binding{op: "bind", cmd: cmdStatSet, qp: selector{dev: req.DevIndex, port: req.PortIndex, id: req.LQPN}}
	if req.CounterID != nil {
		b.counter = pointerTo(*req.CounterID) // The change may outlast the call.
	}
	return b.write(c)
}

// UnbindQPReq is the argument of [Conn.UnbindQP].
type UnbindQPReq struct {
	// DevIndex and PortIndex select the port.
	DevIndex  uint32
	PortIndex uint32
	// CounterID is the counter that the QP is bound to.
	CounterID uint32
	// LQPN is the [QP.QPN].
	LQPN uint32
}

// UnbindQP undoes [Conn.BindQP]. The kernel frees a counter when its last QP is
// unbound. It needs CAP_NET_ADMIN.
func (c *Conn) UnbindQP(req UnbindQPReq) error {
	_, err := binding{
		op: "unbind", cmd: cmdStatDel, counter: &req.CounterID,
		qp: selector{dev: req.DevIndex, port: req.PortIndex, id: req.LQPN},
	}.write(c)
	return err
}

// A binding is a request to bind or unbind a QP.
type binding struct {
	op      string
	cmd     command
	qp      selector
	counter *uint32
}

func (b binding) write(c *Conn) (uint32, error) {
	r := b.request(b.qp)
	var id uint32
	err := c.runToEnd(r, func(c *Conn) error {
		return qps.lookUp(b.qp, func(qp selector) (err error) {
			id, err = readBare(c, b.request(qp), decodeCounterID)
			return err
		})
	})
	if err != nil {
		return 0, err
	}
	return id, nil
}

func decodeCounterID(d *decoder, b []byte) uint32 {
	w := d.require(b, attrStatCounterID)
	return w.u32()
}

func (b binding) request(qp selector) *request {
	a := onQPCounters(qp.dev, qp.port).u32(attrResLQPN, qp.id)
	if b.cmd == cmdStatSet {
		a = a.u32(attrStatMode, uint32(CounterModeManual))
	}
	if b.counter != nil {
		a = a.u32(attrStatCounterID, *b.counter)
	}
	return &request{op: fmt.Sprintf("%s QP %d of", b.op, b.qp.id), cmd: b.cmd, attrs: a, explain: b.explain}
}

func (b binding) explain(c *Conn, refusal *nlsock.KernelError) cause {
	switch refusal.Errno {
	case syscall.EOPNOTSUPP:
		return lacks("QP counters")
	case syscall.ENOENT, syscall.EINVAL, syscall.ENOMEM:
	default:
		return cause{}
	}
	err := qps.lookUp(b.qp, func(qp selector) error { return c.roundTrip(qps.getRequest(qp), nlsock.Reply, nil) })
	switch {
	case errors.Is(err, syscall.ENOENT):
		return qps.absent(err)
	case errors.Is(err, syscall.EAGAIN):
		if hasPort, listErr := b.hasPort(c); listErr != nil {
			return cause{}
		} else if hasPort {
			return qps.absent(err)
		}
	case err != nil:
		return cause{}
	}
	all, err := c.QPCounters(QPCounterReq{DevIndex: b.qp.dev})
	if err != nil {
		return cause{}
	}
	if refusal.Errno == syscall.ENOMEM {
		// The kernel says this for any failure to make a counter.
		if len(all) == 0 {
			return because(errors.ErrUnsupported, "the driver has no QP counters, or cannot make one for this QP")
		}
		if bound := b.boundTo(all); bound != nil {
			return alreadyBound(bound)
		}
		return because(nil, "the driver could not make another counter")
	}
	if b.counter != nil && !slices.ContainsFunc(all, func(q QPCounter) bool { return q.ID == *b.counter }) {
		return qpCounters.absent(syscall.ENOENT)
	}
	return b.explainState(c, all)
}

// hasPort tells a QP on another port from one with no port yet, which can be
// bound on any. Only the list shows the difference.
func (b binding) hasPort(c *Conn) (bool, error) {
	for qp, err := range c.QPsSeq(QPReq{DevIndex: b.qp.dev, DriverDetails: true}) {
		if err != nil || qp.QPN == b.qp.id {
			return qp.Port != 0, err
		}
	}
	return false, nil
}

// explainState covers the refusals in which the QP and the counter both exist.
func (b binding) explainState(c *Conn, all []QPCounter) cause {
	config, err := c.CounterMode(CounterModeReq{DevIndex: b.qp.dev, PortIndex: b.qp.port})
	switch bound := b.boundTo(all); {
	case err != nil:
		return cause{}
	case config.Mode == CounterModeAuto:
		return because(nil, "the port binds QPs automatically (turn that off with SetAutoCounterMode)")
	case b.cmd == cmdStatDel && (bound == nil || bound.ID != *b.counter):
		return because(os.ErrNotExist, "the QP is not bound to counter %d", *b.counter)
	case b.cmd == cmdStatSet && bound != nil:
		return alreadyBound(bound)
	case b.cmd == cmdStatSet && b.counter != nil:
		return because(nil, "the QP cannot share counter %d (they need the same port, and both a user's or both the kernel's)", *b.counter)
	}
	return cause{}
}

func (b binding) boundTo(all []QPCounter) *QPCounter {
	for i := range all {
		if all[i].Port == b.qp.port && slices.Contains(all[i].QPs, b.qp.id) {
			return &all[i]
		}
	}
	return nil
}

func alreadyBound(to *QPCounter) cause {
	return because(os.ErrExist, "the QP is already bound to counter %d (unbind it first)", to.ID)
}
