package owners

import (
	"cmp"
	"iter"
	"slices"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/errs"
	"github.com/rdmanl/rdmanl/internal/platform"
)

// A QP is a queue pair with its owner, which is never nil. It is small because a device
// can have very many.
type QP struct {
	Owner *Owner
	Ends  *Ends // nil if no peer is known
	// RemoteQPN is 0 for a QP that has no peer. No connected QP has that number.
	QPN, Port, RemoteQPN uint32
	// SendPSN and RecvPSN are as the kernel gives them, even where they mean nothing.
	SendPSN, RecvPSN uint32
	Type             rdmanl.QPType
	State            rdmanl.QPState
	// claimed is true once a CM ID has been seen that has the QP's number, and that may
	// have the same owner.
	claimed bool
}

// A qpTable holds the QPs of one device, sorted by number and then by port.
type qpTable []QP

// QPs is like Holdings, but returns each QP, by number and then by port. It lists the other
// objects too, because any of them can show which process a QP's context belongs to.
func (r Reader) QPs(conn platform.Conn, step func() error, device uint32) ([]QP, error) {
	var table qpTable
	c := &census{Reader: r, step: step, onQP: func(qp rdmanl.QP, g *group) {
		row := QP{Owner: &g.owner, QPN: qp.QPN, Port: qp.Port, SendPSN: qp.SQPSN, Type: rdmanl.QPType(qp.Type), State: rdmanl.QPState(qp.State)}
		if qp.RemoteQPN != nil {
			row.RemoteQPN = *qp.RemoteQPN
		}
		if qp.RQPSN != nil {
			row.RecvPSN = *qp.RQPSN
		}
		table = append(table, row)
	}}
	conn = conn.WithStep(step)
	before, err := connectedQPNs(conn.CMIDsSeq(rdmanl.CMIDReq{DevIndex: device}))
	c.keep(err)
	c.countObjects(conn, device)
	if !c.identifyGroups() {
		return nil, c.err
	}
	slices.SortFunc(table, func(a, b QP) int { return cmp.Or(cmp.Compare(a.QPN, b.QPN), cmp.Compare(a.Port, b.Port)) })
	if err == nil && len(before) > 0 {
		c.keep(table.addPeers(c, before, conn.CMIDsSeq(rdmanl.CMIDReq{DevIndex: device})))
	}
	return table, errs.Worse(c.err, c.shortQPs)
}

// Holders returns the owners of a device's objects other than QPs. It works on a device whose
// driver fails or hangs when it is asked about a QP.
func (r Reader) Holders(conn platform.Conn, step func() error, device uint32) ([]Holding, error) {
	found, err := r.Holdings(withoutQPs{conn}, step, device)
	return found.Rows, err
}

// withoutQPs is a Conn whose lists of QPs are empty.
type withoutQPs struct{ platform.Conn }

func (c withoutQPs) WithStep(step func() error) platform.Conn {
	return withoutQPs{c.Conn.WithStep(step)}
}

func (withoutQPs) QPsSeq(rdmanl.QPReq) iter.Seq2[rdmanl.QP, error] {
	return func(func(rdmanl.QP, error) bool) {}
}
