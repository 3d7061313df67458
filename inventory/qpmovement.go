package inventory

import "github.com/rdmanl/rdmanl"

// A movement is what one QP did between two readings.
type movement uint8

const (
	movementUnknown movement = iota
	movementNone
	movementRetrying // It only sent again what it had sent before.
	movementSome
)

// A retry follows a QP whose SendPSN has gone back. A sender whose peer does not take its packets
// sends them again, so the number wanders just below the furthest that it has reached.
type retry struct {
	furthest uint32
	// rises counts the intervals in a row in which the number rose, and hasRisen is true after the first.
	rises    int
	hasRisen bool
}

// steadyRises ends a retry. A number that wanders rises so often in a row once in 5,040 times.
const steadyRises = 6

// movementOf compares two readings of one QP number. before is nil if there was none. r is what it
// returned for the QP the last time, and nil for most.
func movementOf(before, after *QP, r *retry) (movement, *retry) {
	if before == nil || before.SendPSN == nil || after.SendPSN == nil || !sameConnection(before, after) {
		return movementUnknown, nil
	}
	from, to, received := *before.SendPSN, *after.SendPSN, differ(before.RecvPSN, after.RecvPSN)
	switch {
	case from == to && !received && after.LivePSNs:
		return movementNone, r
	case from == to && !received:
		return movementUnknown, r
	case before.State != after.State, after.State == rdmanl.QPStateReset, after.State == rdmanl.QPStateInit, after.State == rdmanl.QPStateErr:
		return movementUnknown, nil // Connecting, resetting and failing set the numbers too.
	case received, r == nil && !notPast(to, from):
		return movementSome, nil
	case r == nil: // It is a retry, or once in 4,096 times a fast sender's wrap.
		return movementUnknown, &retry{furthest: from}
	}
	if notPast(to, from) {
		r.rises = 0
	} else {
		r.rises, r.hasRisen = r.rises+1, true
	}
	switch {
	case r.rises >= steadyRises, !notPast(to, r.furthest) && !notPast(r.furthest, to):
		return movementSome, nil
	case !notPast(to, r.furthest): // It may only have been seen further along its window.
		r.furthest = to
	case r.hasRisen && r.rises < steadyRises/2 && after.LivePSNs:
		return movementRetrying, r
	}
	return movementUnknown, r
}

// notPast reports whether psn is at most a window of packets behind furthest, and not ahead of it.
func notPast(psn, furthest uint32) bool {
	const psnMask, window = 1<<24 - 1, 1 << 12
	return (furthest-psn)&psnMask < window
}

// sameConnection is false if the number has passed to another QP, or the QP to another peer.
func sameConnection(a, b *QP) bool {
	return a.Type == b.Type && a.Owner.id() == b.Owner.id() && !differ(a.RemoteQPN, b.RemoteQPN) &&
		(!a.PeerAddr.IsValid() || !b.PeerAddr.IsValid() || a.PeerAddr == b.PeerAddr && a.LocalAddr == b.LocalAddr)
}

// differ is false if a number is missing.
func differ(a, b *uint32) bool { return a != nil && b != nil && *a != *b }
