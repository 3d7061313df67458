package verbs

import (
	"cmp"
	"slices"
	"time"

	"github.com/rdmanl/rdmanl"
)

const maxQPN = 1<<24 - 1

// QPAttr holds a QP's state and the attributes that changes of state set. In
// [QP.Modify] a zero is a value like any other, not a default.
type QPAttr struct {
	State rdmanl.QPState

	// Set on the way to INIT, and again from RTS to RTS.
	Access Access // RC and UC: what the peer may do
	QKey   uint32 // UD: the key that datagrams must carry

	// Set on the way to RTR, on RC and UC.
	Route   Route
	MTU     int    // payload bytes in a packet: 256, 512, 1024, 2048 or 4096
	DestQPN uint32 // the peer's number
	RecvPSN uint32 // the next sequence number expected; only the low 24 bits are used

	// Set on the way to RTR, on RC.
	MaxDestRdAtomic uint8 // reads and atomics that the peer may have in flight
	MinRNRTimer     uint8 // InfiniBand's code, 0 to 31, for the peer's pause when no receive is posted; also from RTS to RTS

	// Set on the way to RTS.
	SendPSN uint32 // the next sequence number to send; only the low 24 bits are used

	// Set on the way to RTS, on RC. Timeout, Retry and RNRRetry are also set from
	// SQD to SQD.
	Timeout     uint8 // wait 4.096 µs × 2^Timeout, up to 31, for an acknowledgement; 0 is for ever
	Retry       uint8 // times to send again after a timeout; rxe takes 7, the most, as for ever
	RNRRetry    uint8 // times to send again when no receive is posted; 7 is for ever
	MaxRdAtomic uint8 // reads and atomics in flight; with 0 they never start
}

// A transition is a change of state, with the attributes that it sets on each
// type of QP. The masks must pass the kernel's ib_modify_qp_is_ok.
type transition struct {
	from, to   rdmanl.QPState
	rc, uc, ud qpMask
}

const (
	maskPortAndPKey = maskPKeyIndex | maskPort
	maskPeer        = maskRoute | maskPathMTU | maskDestQPN | maskRecvPSN
	maskRetries     = maskTimeout | maskRetry | maskRNRRetry
)

var transitions = []transition{
	{rdmanl.QPStateReset, rdmanl.QPStateInit, maskPortAndPKey | maskAccess, maskPortAndPKey | maskAccess, maskPortAndPKey | maskQKey},
	{rdmanl.QPStateInit, rdmanl.QPStateInit, maskAccess, maskAccess, maskQKey},
	{rdmanl.QPStateInit, rdmanl.QPStateRTR, maskPeer | maskMaxDestRdAtomic | maskMinRNRTimer, maskPeer, 0},
	{rdmanl.QPStateRTR, rdmanl.QPStateRTS, maskSendPSN | maskRetries | maskMaxRdAtomic, maskSendPSN, maskSendPSN},
	{rdmanl.QPStateRTS, rdmanl.QPStateRTS, maskAccess | maskMinRNRTimer, maskAccess, maskQKey},
	{rdmanl.QPStateRTS, rdmanl.QPStateSQD, maskNotifyDrained, maskNotifyDrained, maskNotifyDrained},
	{rdmanl.QPStateSQD, rdmanl.QPStateSQD, maskRetries, 0, 0},
	{rdmanl.QPStateSQD, rdmanl.QPStateRTS, 0, 0, 0},
}

// transitionMask returns the attributes that a change of state sets on a QP of
// the given type, or an error if the change is not allowed.
func transitionMask(typ rdmanl.QPType, from, to rdmanl.QPState) (qpMask, error) {
	if to == rdmanl.QPStateReset || to == rdmanl.QPStateErr && from != rdmanl.QPStateReset {
		return maskState, nil
	}
	i := slices.IndexFunc(transitions, func(t transition) bool { return t.from == from && t.to == to })
	switch {
	case i < 0:
		return 0, invalid("a QP cannot go from %v to %v", from, to)
	case typ == rdmanl.QPTypeRC:
		return maskState | transitions[i].rc, nil
	case typ == rdmanl.QPTypeUC:
		return maskState | transitions[i].uc, nil
	}
	return maskState | transitions[i].ud, nil
}

// Modify moves the QP to attr.State. It applies the attributes that belong to
// that change of state and ignores the rest, so one QPAttr serves for every
// change. To alter one attribute, start from [QP.Query].
//
// The states go RESET, INIT, RTR, RTS, and back and forth between RTS and SQD,
// which holds back new sends. A QP can also be reset, which drops its requests,
// or put in the error state, which flushes them. In SQD, until [EventSQDrained]
// has come, it can go only to the error state, and any other change matches [syscall.EBUSY].
func (qp *QP) Modify(attr QPAttr) error {
	return orZero(qp).withModifyLock("modify QP", func() error { return qp.modify(attr) })
}

// withModifyLock runs f while no other call changes the QP's state.
func (qp *QP) withModifyLock(op string, f func() error) error {
	return qp.withControl(op, func() error {
		qp.modifyMu.Lock()
		defer qp.modifyMu.Unlock()
		return f()
	})
}

// modify makes one change of state. The caller holds qp.modifyMu.
func (qp *QP) modify(attr QPAttr) error {
	now, err := qp.query()
	if err != nil {
		return err
	}
	from := rdmanl.QPState(now.state)
	mask, err := transitionMask(qp.config.Type, from, attr.State)
	if err != nil {
		return err
	}
	if from == rdmanl.QPStateSQD && now.draining != 0 && attr.State != rdmanl.QPStateErr {
		return busy("its send queue is still draining: wait for EventSQDrained")
	}
	if from == rdmanl.QPStateSQD && attr.State == from {
		mask &^= maskState // otherwise rxe_qp_sqd would start to drain again
	}
	cmd, err := qp.ctx.encodeQPAttr(attr, mask)
	if err != nil {
		return err
	}
	cmd.handle = qp.handle
	if mask&maskAccess == 0 {
		cmd.access = now.access // restrict may add it to the mask
	}
	mtu, peerIsLocal := qp.mtu, qp.peerIsLocal
	if attr.State == rdmanl.QPStateRTS && qp.config.Type == rdmanl.QPTypeUD {
		port, err := qp.ctx.queryPort()
		if err != nil {
			return err
		}
		mtu = port.MTU
	}
	// Setting a route can sleep, so it is done before the queues are locked. It is a
	// step from INIT to RTR, which does not disturb a receive that is being posted.
	if mask&maskRoute != 0 {
		if peerIsLocal, err = qp.modifyWithRoute(&cmd, attr.Route); err != nil {
			return err
		}
	}
	qp.send.mu.Lock()
	defer qp.send.mu.Unlock()
	qp.recv.mu.Lock()
	defer qp.recv.mu.Unlock()
	if err := qp.checkRetries(attr, mask); err != nil {
		return err
	}
	if mask&maskRoute == 0 {
		qp.restrict(&cmd, peerIsLocal)
		if err := qp.ctx.command(cmdModifyQP, buffers{in: bytesOf(&cmd)}); err != nil {
			return err
		}
	}

	qp.state, qp.mtu, qp.peerIsLocal = attr.State, mtu, peerIsLocal
	qp.updateGuard(attr, mask)
	switch {
	case attr.State == rdmanl.QPStateReset:
		qp.readyAt = time.Time{}
	case attr.State == rdmanl.QPStateErr:
		qp.mayHaveFailed.Store(true)
	case from == rdmanl.QPStateRTR:
		qp.readyAt = time.Now()
	case from == rdmanl.QPStateSQD && attr.State == rdmanl.QPStateRTS:
		return qp.ringDoorbell() // rxe does not restart the sends that SQD held back
	}
	return nil
}

// modifyWithRoute adds route to cmd and runs it. The kernel's ib_resolve_eth_dmac
// waits up to a second for the peer's MAC address.
func (qp *QP) modifyWithRoute(cmd *modifyQPCmd, route Route) (peerIsLocal bool, err error) {
	gids, err := qp.ctx.gids()
	if err != nil {
		return false, err
	}
	if cmd.dest, err = route.resolve(gids); err != nil {
		return false, err
	}
	peerIsLocal = slices.ContainsFunc(gids, func(g GID) bool { return g.Addr == normalizeAddr(route.Dst) })
	qp.restrict(cmd, peerIsLocal)
	return peerIsLocal, qp.ctx.command(cmdModifyQP, buffers{in: bytesOf(cmd)})
}

// encodeQPAttr encodes all of a except its route, and checks the attributes that
// mask selects.
func (c *Context) encodeQPAttr(a QPAttr, mask qpMask) (cmd modifyQPCmd, err error) {
	cmd = modifyQPCmd{
		mask:          mask,
		notifyDrained: 1,
		qpNumbers: qpNumbers{
			state: uint8(a.State), access: a.Access, qkey: a.QKey,
			destQPN: a.DestQPN, recvPSN: a.RecvPSN, sendPSN: a.SendPSN,
		},
		qpTimers: qpTimers{
			port: rxePort, maxRdAtomic: a.MaxRdAtomic, maxDestRdAtomic: a.MaxDestRdAtomic,
			minRNRTimer: a.MinRNRTimer, timeout: a.Timeout, retry: a.Retry, rnrRetry: a.RNRRetry,
		},
	}
	for _, field := range []struct {
		mask qpMask
		rangeCheck
	}{
		{maskDestQPN, rangeCheck{"DestQPN", int(a.DestQPN), 1, maxQPN}},
		{maskMaxDestRdAtomic, rangeCheck{"MaxDestRdAtomic", int(a.MaxDestRdAtomic), 0, c.limits.MaxRdAtomic}},
		{maskMinRNRTimer, rangeCheck{"MinRNRTimer", int(a.MinRNRTimer), 0, 31}},
		{maskTimeout, rangeCheck{"Timeout", int(a.Timeout), 0, 31}},
		{maskRetry, rangeCheck{"Retry", int(a.Retry), 0, 7}},
		{maskRNRRetry, rangeCheck{"RNRRetry", int(a.RNRRetry), 0, 7}},
		{maskMaxRdAtomic, rangeCheck{"MaxRdAtomic", int(a.MaxRdAtomic), 0, c.limits.MaxRdAtomic}},
	} {
		if mask&field.mask != 0 {
			err = cmp.Or(err, checkRanges(field.rangeCheck))
		}
	}
	if err == nil && mask&maskAccess != 0 {
		err = c.checkAccess(a.Access)
	}
	if err == nil && mask&maskPathMTU != 0 {
		cmd.pathMTU, err = mtuCode(a.MTU)
	}
	return cmd, err
}

// Query returns the QP's state and attributes, as the kernel has them now.
func (qp *QP) Query() (attr QPAttr, err error) {
	err = orZero(qp).withControl("query QP", func() error {
		r, err := qp.query()
		if err != nil {
			return err
		}
		attr = r.decode()
		if !attr.Route.Dst.IsValid() {
			return nil
		}
		gids, err := qp.ctx.gids()
		if i := slices.IndexFunc(gids, func(g GID) bool { return g.Index == int(r.dest.gidIndex) }); i >= 0 {
			attr.Route.Src = gids[i].Addr
		}
		return err
	})
	return attr, err
}

func (qp *QP) query() (*queryQPResp, error) {
	resp := new(queryQPResp)
	cmd := handleCmd{handle: qp.handle, arg: uint32(maskState)} // rxe returns every attribute, whatever the mask
	return resp, qp.ctx.command(cmdQueryQP, buffers{in: bytesOf(&cmd), out: bytesOf(resp)})
}

// decode leaves out the route's source, which the reply has only as a GID index.
func (r *queryQPResp) decode() QPAttr {
	return QPAttr{
		State: rdmanl.QPState(r.state), Access: r.access, QKey: r.qkey,
		MTU: mtuBytes(r.pathMTU), DestQPN: r.destQPN, RecvPSN: r.recvPSN, SendPSN: r.sendPSN,
		MaxDestRdAtomic: r.maxDestRdAtomic, MinRNRTimer: r.minRNRTimer,
		Timeout: r.timeout, Retry: r.retry, RNRRetry: r.rnrRetry, MaxRdAtomic: r.maxRdAtomic,
		Route: Route{Dst: gidAddr(r.dest.gid), HopLimit: r.dest.hopLimit, TrafficClass: r.dest.trafficClass, FlowLabel: r.dest.flowLabel},
	}
}
