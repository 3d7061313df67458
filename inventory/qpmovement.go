package inventory

import (
	"cmp"

	"github.com/rdmanl/rdmanl"
)

// A movement is what one QP did between two readings.
type movement uint8

const (
	movementUnknown movement = iota
	movementNone
	movementRepeats // It only sent again what it had sent before.
	movementSome
)

// movementOf compares two readings of one QP number. before is nil if there was none.
//
// A sender whose peer does not take its packets goes back and repeats them, so its SendPSN
// wanders just below the furthest that it has reached. For such a QP movementOf returns that
// number, and takes it back as furthest the next time. For others it is nil.
func movementOf(before, after *QP, furthest *uint32) (movement, *uint32) {
	if before == nil || before.SendPSN == nil || after.SendPSN == nil || !sameConnection(before, after) {
		return movementUnknown, nil
	}
	sent, received := *before.SendPSN != *after.SendPSN, differ(before.RecvPSN, after.RecvPSN)
	switch {
	case !sent && !received && after.LivePSNs:
		return movementNone, furthest
	case !sent && !received:
		return movementUnknown, furthest
	case before.State != after.State, after.State == rdmanl.QPStateReset, after.State == rdmanl.QPStateInit, after.State == rdmanl.QPStateErr:
		return movementUnknown, nil // Connecting, resetting and failing set the numbers too.
	case received:
		return movementSome, nil
	case !notPast(*after.SendPSN, *cmp.Or(furthest, before.SendPSN)):
		return movementSome, nil
	case furthest != nil && after.LivePSNs:
		return movementRepeats, furthest
	}
	// A fast sender's wrap ends there too, once in 4,096 times.
	return movementUnknown, cmp.Or(furthest, before.SendPSN)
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
