package owners

import (
	"cmp"
	"iter"
	"net/netip"
	"slices"

	"github.com/rdmanl/rdmanl"
)

// Netlink reports no addresses for a QP. It does for a CM ID, along with a QP number. But
// that number proves little: rdma_connect and rdma_accept store whatever number a
// program passes, and nothing clears it when the QP is destroyed. The driver can
// then give it to the next QP, which siw does at once. This file decides when a CM
// ID can be believed.

// Ends holds the addresses of a connection.
type Ends struct{ Local, Peer netip.AddrPort }

// namesQP reports whether a CM ID has, or has had, a connection on a QP. One in
// any other state has no peer yet, or is a listener.
func namesQP(id rdmanl.CMID) bool {
	state := rdmanl.CMState(id.State)
	return id.QPN != nil && id.QPType != nil && (state == rdmanl.CMStateConnect || state == rdmanl.CMStateDisconnect)
}

// connectedQPNs maps each CM ID that names a QP to that QP's number.
func connectedQPNs(cmIDs iter.Seq2[rdmanl.CMID, error]) (map[uint32]uint32, error) {
	qpns := make(map[uint32]uint32)
	err := forEach(cmIDs, func(id rdmanl.CMID) {
		if namesQP(id) {
			qpns[id.ID] = *id.QPN
		}
	})
	return qpns, err
}

// addPeers gives the QPs their addresses, from the CM IDs as they were before the
// QPs were listed and as they are after. A CM ID must be in both lists. Otherwise a
// program that reconnects meanwhile could have its old QP shown with its new peer,
// or the reverse. It deletes entries from before.
func (table qpTable) addPeers(c *census, before map[uint32]uint32, after iter.Seq2[rdmanl.CMID, error]) error {
	err := forEach(after, func(id rdmanl.CMID) {
		if !namesQP(id) {
			return
		}
		qpn, lasted := before[id.ID]
		if lasted = lasted && qpn == *id.QPN; lasted {
			delete(before, id.ID)
		}
		row := table.find(*id.QPN)
		if row == nil {
			return
		}
		owner := c.identify(id.KernName, id.PID, 0, 0)
		known := owner.key() != ownerKey{}
		if known && owner.key() != row.Owner.key() {
			return
		}
		// If two CM IDs may be the QP's, nothing says which is left over from an earlier QP.
		row.Ends = nil
		if known && lasted && !row.claimed && row.fits(id) {
			row.Ends = &Ends{id.Src, id.Dst}
		}
		row.claimed = true
	})
	// What is left in before has gone meanwhile. Such a CM ID may have been the QP's real
	// one, and any that stayed a leftover from an earlier QP.
	for _, qpn := range before {
		if row := table.find(qpn); row != nil {
			row.Ends = nil
		}
	}
	if err != nil {
		// The rest of the list may hold a second CM ID for any QP.
		for i := range table {
			table[i].Ends = nil
		}
	}
	return err
}

// find returns the QP of that number, or nil.
func (table qpTable) find(qpn uint32) *QP {
	i, found := slices.BinarySearchFunc(table, qpn, func(r QP, qpn uint32) int { return cmp.Compare(r.QPN, qpn) })
	if !found {
		return nil
	}
	return &table[i]
}

// fits reports whether the QP can be the one that carries a CM ID's connection.
func (r QP) fits(id rdmanl.CMID) bool {
	switch {
	case r.Type != rdmanl.QPType(*id.QPType), r.Port != 0 && r.Port != id.Port:
		return false
	case r.Type == rdmanl.QPTypeUD:
		return false // A UD QP has many peers, and its CM ID only looked up one of them.
	case rdmanl.CMState(id.State) == rdmanl.CMStateDisconnect:
		return r.State == rdmanl.QPStateErr
	}
	return r.State != rdmanl.QPStateReset && r.State != rdmanl.QPStateInit
}
