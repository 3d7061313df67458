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
	// are known to have made no progress, and nil if none was seen to move but one may have.
	// QPs that a program makes through mlx5's DEVX are in no list, and so are not counted.
	Moving *int `json:"qps_moving,omitzero"`
	// Unknown is the number of its QPs that may or may not have moved.
	Unknown int `json:"qps_unknown,omitzero"`
	// Retrying is the number of its QPs that only repeated packets, because a peer does not take
	// them. They do not count as moving. Only a [ProgressTracker] can tell.
	Retrying int `json:"qps_retrying,omitzero"`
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
//
// A sender that keeps repeating packets moves its number back and forth. A step back counts
// as not known, but two readings cannot tell the step forward from progress. To follow a job
// for longer, use a [ProgressTracker], which can.
func ProgressBetween(before, after *QPReading) []Progress {
	t := ProgressTracker{last: before}
	return t.Add(after)
}

// A ProgressTracker compares each of a series of readings with the one before. It remembers which
// QPs have gone back to repeat packets, and takes those to move only once they go on steadily.
// The zero value is ready to use. It is not safe for concurrent use.
type ProgressTracker struct {
	last    *QPReading
	retries map[qpID]*retry
}

type qpID struct{ device, qpn uint32 }

// Add is like [ProgressBetween] for the last reading and this one, which it keeps until the next
// call. With the first reading, no progress is known.
func (t *ProgressTracker) Add(after *QPReading) []Progress {
	before, retries := t.last, t.retries
	t.last, t.retries = after, make(map[qpID]*retry)
	if after == nil {
		return nil
	}
	earlier := make(map[uint32][]QP)
	if before != nil {
		for _, d := range before.Devices {
			earlier[d.Index] = d.QPs
		}
	}
	sums, lostQP := make(progressSums), make(map[ownerID]bool)
	anyMayLack := after.Incomplete
	for _, d := range after.Devices {
		byQPN := indexQPs(earlier[d.Index])
		sums.addDevice(d, func(qp *QP) movement {
			id := qpID{d.Index, qp.QPN}
			m, r := movementOf(byQPN[qp.QPN], qp, retries[id])
			if r != nil {
				t.retries[id] = r
			}
			delete(byQPN, qp.QPN)
			return m
		})
		for _, gone := range byQPN { // It may have moved until it was destroyed.
			lostQP[gone.Owner.id()] = lostQP[gone.Owner.id()] || !isManagement(gone)
		}
		anyMayLack = anyMayLack || d.Incomplete && d.Holders == nil
	}
	var all []Progress
	for id, sum := range sums {
		p := sum.Progress
		p.Incomplete = p.Incomplete || anyMayLack
		if sum.moving > 0 || p.Unknown == 0 && !p.Incomplete && !lostQP[id] {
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

func isManagement(qp *QP) bool { return qp.Type == rdmanl.QPTypeSMI || qp.Type == rdmanl.QPTypeGSI }

func indexQPs(qps []QP) map[uint32]*QP {
	byQPN := make(map[uint32]*QP, len(qps))
	for i := range qps {
		byQPN[qps[i].QPN] = &qps[i]
	}
	return byQPN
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

func (sums progressSums) addDevice(d DeviceQPs, compare func(*QP) movement) {
	for i := range d.QPs {
		qp := &d.QPs[i]
		if isManagement(qp) {
			continue
		}
		sum := sums.on(&d, &qp.Owner)
		sum.QPs++
		sum.Incomplete = sum.Incomplete || d.Incomplete
		if qp.State == rdmanl.QPStateErr || qp.State == rdmanl.QPStateSQE {
			sum.Failed++
		}
		switch compare(qp) {
		case movementSome:
			sum.moving++
		case movementRetrying:
			sum.Retrying++
		case movementUnknown:
			sum.Unknown++
		case movementNone:
		}
	}
	for i := range d.Holders {
		sums.on(&d, &d.Holders[i]).Incomplete = true
	}
}
