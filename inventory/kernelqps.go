package inventory

import (
	"maps"
	"sync"
)

// This file remembers the kernel's own QPs, which cannot be counted from CQs in general.
//
// CQs do not show which module owns a QP: rdma_create_qp makes a QP in the name of rdma_cm, on
// a CQ of another module or from ib_core's pool. Nor do they show how many QPs the kernel has:
// mlx5 adds users with a hidden QP behind each QP 1, and with an SRQ that has a CQ. So the
// kernel's QPs are taken from an earlier list, for as long as the kernel's PDs, its CQs and
// their users stay as they were.

// coreModule owns QP 0 and QP 1.
const coreModule = "ib_core"

// moduleQPs counts the kernel's QPs by module.
type moduleQPs map[string]int

func (m moduleQPs) total() (sum uint64) {
	for _, n := range m {
		sum += uint64(n)
	}
	return sum
}

// kernelObjects are the kernel's PDs on a device, and those of its CQs that have users.
type kernelObjects struct {
	pds map[objectID]string // the module that owns each PD
	cqs cqReading
}

func (t *tally) kernelObjects(cqs cqReading) kernelObjects {
	o := kernelObjects{make(map[objectID]string), make(cqReading)}
	for id, pd := range t.pds {
		if pd.module != "" {
			o.pds[id] = pd.module
		}
	}
	for id, cq := range cqs {
		if cq.origin.module != "" {
			o.cqs[id] = cq
		}
	}
	return o
}

func (o kernelObjects) equal(other kernelObjects) bool {
	return maps.Equal(o.pds, other.pds) && maps.Equal(o.cqs, other.cqs)
}

func (o kernelObjects) users() (sum uint64) {
	for _, cq := range o.cqs {
		sum += cq.users
	}
	return sum
}

// allOwnedByCore reports whether ib_core owns all the PDs and CQs. No other module then has
// a QP, since it would need a PD of its own.
func (o kernelObjects) allOwnedByCore() bool {
	for _, module := range o.pds {
		if module != coreModule {
			return false
		}
	}
	for _, cq := range o.cqs {
		if cq.origin.module != coreModule {
			return false
		}
	}
	return true
}

// A qpMemo is what earlier calls have learnt about the QPs of a device. Copies of a memo
// share its maps, so they are replaced and never changed.
type qpMemo struct {
	// listed holds the kernel's QPs from an earlier list, or nil. objects holds the
	// kernel's PDs and CQs at the time of that list.
	listed  moduleQPs
	objects kernelObjects
	// mismatch is true if the CQs and the device's count of QPs differed when the device was
	// last seen at rest. See agreesWithDevice.
	mismatch bool
	// qpMayLackCQ is true if the last list had a QP for which mayLackCQ is true.
	qpMayLackCQ bool
}

// kernelQPs returns the kernel's QPs, given its present PDs and CQs. It returns nil if only
// a new list can tell.
func (m *qpMemo) kernelQPs(now kernelObjects) moduleQPs {
	switch users := now.users(); {
	case m.listed != nil && m.objects.equal(now):
		return m.listed
	case users == 0:
		return moduleQPs{}
	case now.allOwnedByCore() && users%usersPerQP == 0:
		return moduleQPs{coreModule: int(users / usersPerQP)}
	}
	return nil
}

// remember stores the kernel's QPs from a list. It stores nothing if the kernel's CQs have too
// few users for that many QPs, because a QP could then be destroyed without any change in objects.
func (m *qpMemo) remember(objects kernelObjects, listed moduleQPs) {
	m.listed, m.objects = nil, kernelObjects{}
	if objects.users() >= usersPerQP*listed.total() {
		m.listed, m.objects = listed, objects
	}
}

// qpMemos holds a Host's memos by device index. The zero value is ready for use.
type qpMemos struct {
	mu    sync.Mutex
	memos map[uint32]qpMemo
}

func (m *qpMemos) get(device uint32) qpMemo {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.memos[device]
}

func (m *qpMemos) put(device uint32, memo qpMemo) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.memos == nil {
		m.memos = make(map[uint32]qpMemo)
	}
	m.memos[device] = memo
}

// keepOnly forgets the devices that are gone.
func (m *qpMemos) keepOnly(devices []listedDevice) {
	m.mu.Lock()
	defer m.mu.Unlock()
	kept := make(map[uint32]qpMemo, len(m.memos))
	for _, d := range devices {
		if memo, ok := m.memos[d.Index]; ok {
			kept[d.Index] = memo
		}
	}
	m.memos = kept
}
