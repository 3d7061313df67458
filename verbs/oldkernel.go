package verbs

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/rdmanl/rdmanl"
)

// This file keeps RC QPs clear of three faults in Linux 5.10's rxe:
//
//   - A peer on the same device says "no receive posted" before rxe_requester has
//     returned, which then sends again at once. With RNRRetry 7 it spins for ever.
//   - duplicate_request answers a repeated atomic from the same device with the
//     request's rxe_pkt_info, and the kernel crashes.
//   - send_atomic_ack puts its own data where the IP stack keeps a packet's options.
//     So even the first atomic from another device can crash the kernel.
//
// No feature marks the fixes, and trying for a fault would cause it. So every kernel
// before 6.1, the oldest whose source is known to have none, is taken to have them.

// isOldKernel takes the release as uname gives it. One that makes no sense is old.
func isOldKernel(release string) bool {
	var major, minor int
	_, err := fmt.Sscanf(release, "%d.%d", &major, &minor)
	return err != nil || major < 6 || major == 6 && minor < 1
}

var (
	errNoReceive      = tooOld("a send cannot wait for a QP of the same device to post a receive: post the receive first")
	errRemoteAtomic   = tooOld("an atomic between two devices can crash the kernel")
	errRepeatedAtomic = tooOld("sending an atomic twice crashes the kernel: atomics need a new QP whose Timeout and RNRRetry stay 0")
)

func tooOld(text string) error {
	return &kindError{"before Linux 6.1, " + text, errors.ErrUnsupported}
}

// A guard is what a guarded QP remembers of its attributes. It is written under
// both of the QP's queue locks.
type guard struct {
	peer qpID
	// wouldWait is set if the caller asked for sends to wait for a receive without
	// limit, and the kernel was told not to.
	wouldWait atomic.Bool
	// mayRepeat is set if the peer could get a request that it has had before.
	mayRepeat bool
}

// forEver is the QPAttr.RNRRetry that sets no limit.
const forEver = 7

type qpID struct{ device, qpn uint32 }

// receivers has the process's guarded QPs that take messages from their own device.
// The sender may belong to another Context.
var (
	receiversMu sync.Mutex
	receivers   = map[qpID]*QP{}
)

func (qp *QP) isGuarded() bool { return qp.ctx.oldKernel && qp.config.Type == rdmanl.QPTypeRC }

// restrict takes from a change of state what the kernel cannot do safely. This
// holds whichever program the peer belongs to.
func (qp *QP) restrict(cmd *modifyQPCmd, peerIsLocal bool) {
	switch {
	case !qp.isGuarded(), rdmanl.QPState(cmd.state) == rdmanl.QPStateInit: // the peer is not known yet
	case peerIsLocal:
		// A small count would not help, since the tries have no pause between them.
		if cmd.rnrRetry == forEver {
			cmd.rnrRetry = 0
		}
	default:
		cmd.access &^= AccessRemoteAtomic
		if cmd.mask&maskRoute != 0 {
			cmd.mask |= maskAccess
		}
	}
}

// resends reports whether attr lets rxe send a request to its own device twice. The
// timer can expire although nothing was lost. And a send that is tried again for want
// of a receive takes the requests behind it along.
func resends(attr QPAttr) bool {
	return attr.Timeout != 0 || attr.RNRRetry != 0 && attr.RNRRetry != forEver
}

// checkRetries refuses to turn resending on over requests that may be atomics. The
// caller holds the send queue's lock.
func (qp *QP) checkRetries(attr QPAttr, mask qpMask) error {
	if qp.isGuarded() && qp.peerIsLocal && mask&maskRetries != 0 && resends(attr) && !qp.guard.mayRepeat && qp.send.ring.len() > 0 {
		return errRepeatedAtomic
	}
	return nil
}

// updateGuard follows a change of state. The caller holds both queue locks.
func (qp *QP) updateGuard(attr QPAttr, mask qpMask) {
	if !qp.isGuarded() {
		return
	}
	g := &qp.guard
	if mask&maskDestQPN != 0 {
		g.peer = qpID{qp.ctx.device, attr.DestQPN}
	}
	if mask&maskSendPSN != 0 {
		// A QP that is connected again may reuse its sequence numbers, and a reset does
		// not stop its timer.
		g.mayRepeat = qp.send.posted > 0
	}
	if mask&maskRetries != 0 {
		g.mayRepeat = g.mayRepeat || resends(attr)
		g.wouldWait.Store(qp.peerIsLocal && attr.RNRRetry == forEver)
	}
	qp.setReceiver(qp.peerIsLocal && qp.state >= rdmanl.QPStateRTR && qp.state != rdmanl.QPStateErr)
}

func (qp *QP) setReceiver(receives bool) {
	receiversMu.Lock()
	defer receiversMu.Unlock()
	if id := (qpID{qp.ctx.device, qp.qpn}); receives {
		receivers[id] = qp
	} else if receivers[id] == qp { // the kernel may have reused the number
		delete(receivers, id)
	}
}

// checkAtomic refuses an atomic that could crash the kernel. The caller holds the
// send queue's lock.
func (qp *QP) checkAtomic() error {
	switch {
	case !qp.isGuarded():
	case !qp.peerIsLocal:
		return errRemoteAtomic
	case qp.guard.mayRepeat:
		return errRepeatedAtomic
	}
	return nil
}

// checkReceives refuses a batch for which the peer is seen to have too few receives.
// The QP then stays usable. In any other case restrict makes such a send fail, and
// the QP with it. The caller holds the send queue's lock.
func (qp *QP) checkReceives(requests []request) error {
	if !qp.guard.wouldWait.Load() || qp.state != rdmanl.QPStateRTS || qp.mayHaveFailed.Load() {
		return nil
	}
	receiversMu.Lock()
	peer := receivers[qp.guard.peer]
	receiversMu.Unlock()
	if peer == nil || peer.mayHaveFailed.Load() {
		return nil
	}
	needed := 0
	for i := range requests {
		switch requests[i].opcode {
		case wrSend, wrSendImm, wrSendInvalidate, wrWriteImm:
			needed++
		}
	}
	q := &peer.recv
	if srq := peer.config.SRQ; srq != nil {
		q = &srq.queue
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	if needed > q.ring.len() {
		return errNoReceive
	}
	return nil
}

// failure returns the error for a failed request. The caller holds Context.mu.
func (c *Context) failure(failed Completion) error {
	if qp := c.qps[failed.QPN]; failed.Status == StatusRNRRetryExceeded && qp != nil && qp.guard.wouldWait.Load() {
		return fmt.Errorf("%w (%w)", failed.Status, errNoReceive)
	}
	return failed.Status
}
