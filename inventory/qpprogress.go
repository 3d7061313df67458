package inventory

import (
	"cmp"
	"slices"

	"github.com/rdmanl/rdmanl"
)

// Progress says what the QPs of one owner did between two readings, on all devices together.
type Progress struct {
	// QPOwner is as in the later reading.
	QPOwner
	// Devices names the devices that its QPs are on, or may be on, in index order.
	Devices []string `json:"devices"`
	// QPs is the number of its QPs in the later reading, and Failed of those in state ERR or SQE.
	QPs    int `json:"qps"`
	Failed int `json:"qps_error"`
	// Moving is the number of its QPs that were seen to send or receive. It is 0 only if all
	// are known to have stood still, and nil if none was seen to move but one may have.
	Moving *int `json:"qps_moving,omitzero"`
	// Unknown is the number of its QPs that may or may not have moved.
	Unknown int `json:"qps_unknown,omitzero"`
	// Incomplete is true if it may have QPs that the later reading lacks.
	Incomplete bool `json:"incomplete,omitzero"`
}

// ProgressBetween compares two readings that one host took. It returns an entry for each owner
// that has or may have a QP in the later one: processes by PID, then kernel modules, then the
// unknown owner. It leaves out the SMI and GSI QPs, which manage the fabric. Nil stands for a
// reading without devices. It asks the kernel nothing.
//
// A QP has moved if one of its sequence numbers has changed. It has stood still if none has,
// and it has [QP.LivePSNs]. Nothing is known of a QP that is not in both readings with the same owner
// and peer, nor of one whose state changed along with its numbers.
//
// Standing still is no fault: a process may be computing. When one rank of a job stops, the
// QPs of its peers soon stand still too, and only [QPOwner.State] tells them apart. And a stopped
// process's QPs go on moving while peers read or write its memory.
func ProgressBetween(before, after *QPReading) []Progress {
	if after == nil {
		return nil
	}
	earlier := make(map[uint32][]QP)
	if before != nil {
		for _, d := range before.Devices {
			earlier[d.Index] = d.QPs
		}
	}
	sums := make(progressSums)
	anyMayLack := after.Incomplete
	for _, d := range after.Devices {
		sums.addDevice(earlier[d.Index], d)
		anyMayLack = anyMayLack || d.Incomplete && d.Holders == nil
	}
	var all []Progress
	for _, sum := range sums {
		p := sum.Progress
		p.Incomplete = p.Incomplete || anyMayLack
		if sum.moving > 0 || p.Unknown == 0 && !p.Incomplete {
			p.Moving = &sum.moving
		}
		all = append(all, p)
	}
	kinds := []OwnerKind{OwnerProcess, OwnerKernel, OwnerUnknown}
	slices.SortFunc(all, func(a, b Progress) int {
		return cmp.Or(cmp.Compare(slices.Index(kinds, a.Kind), slices.Index(kinds, b.Kind)), cmp.Compare(a.PID, b.PID), cmp.Compare(a.Module, b.Module))
	})
	return all
}

// An ownerID tells one owner from another.
type ownerID struct {
	pid    int
	module string
}

func (o *QPOwner) id() ownerID { return ownerID{o.PID, o.Module} }

// progressSums adds up QPs by owner.
type progressSums map[ownerID]*progressSum

type progressSum struct {
	Progress
	moving     int
	lastDevice uint32 // the index of the last of Devices
}

// on returns an owner's sum, and notes that the owner uses a device.
func (sums progressSums) on(d *DeviceQPs, owner *QPOwner) *progressSum {
	sum := sums[owner.id()]
	if sum == nil {
		sum = &progressSum{Progress: Progress{QPOwner: *owner}}
		sums[owner.id()] = sum
	}
	if sum.Devices == nil || sum.lastDevice != d.Index {
		sum.Devices, sum.lastDevice = append(sum.Devices, d.Name), d.Index
	}
	return sum
}

func (sums progressSums) addDevice(before []QP, d DeviceQPs) {
	earlier := make(map[uint32]*QP, len(before))
	for i := range before {
		earlier[before[i].QPN] = &before[i]
	}
	for i := range d.QPs {
		qp := &d.QPs[i]
		if qp.Type == rdmanl.QPTypeSMI || qp.Type == rdmanl.QPTypeGSI {
			continue
		}
		sum := sums.on(&d, &qp.Owner)
		sum.QPs++
		sum.Incomplete = sum.Incomplete || d.Incomplete
		if qp.State == rdmanl.QPStateErr || qp.State == rdmanl.QPStateSQE {
			sum.Failed++
		}
		switch moved, known := movement(earlier[qp.QPN], qp); {
		case moved:
			sum.moving++
		case !known:
			sum.Unknown++
		}
	}
	for i := range d.Holders {
		sums.on(&d, &d.Holders[i]).Incomplete = true
	}
}

// movement compares two readings of one QP number. before is nil if there was none.
func movement(before, after *QP) (moved, known bool) {
	if before == nil || !sameConnection(before, after) {
		return false, false
	}
	sent, received := differ(before.SendPSN, after.SendPSN), differ(before.RecvPSN, after.RecvPSN)
	switch {
	case !sent && !received:
		return false, after.LivePSNs && before.SendPSN != nil
	case before.State != after.State, after.State == rdmanl.QPStateReset, after.State == rdmanl.QPStateInit, after.State == rdmanl.QPStateErr:
		return false, false // Connecting, resetting and failing set the numbers too.
	case !received && steppedBack(*before.SendPSN, *after.SendPSN):
		return false, false
	}
	return true, true
}

// sameConnection is false if the number has passed to another QP, or the QP to another peer.
func sameConnection(a, b *QP) bool {
	return a.Type == b.Type && a.Owner.id() == b.Owner.id() && !differ(a.RemoteQPN, b.RemoteQPN) &&
		(!a.PeerAddr.IsValid() || !b.PeerAddr.IsValid() || a.PeerAddr == b.PeerAddr && a.LocalAddr == b.LocalAddr)
}

// differ is false if a number is missing.
func differ(a, b *uint32) bool { return a != nil && b != nil && *a != *b }

// steppedBack reports whether a sender seems to have gone back to repeat packets that its peer
// did not take. That is far likelier than a wrap that ends just short of where it began.
func steppedBack(before, after uint32) bool {
	const psnMask, maxInFlight = 1<<24 - 1, 1 << 12
	return (before-after)&psnMask <= maxInFlight
}
