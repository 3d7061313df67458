package rdmatest

import (
	"iter"

	"github.com/rdmanl/rdmanl"
)

var kinds = []Kind{Contexts, PDs, CQs, QPs, MRs, SRQs, CMIDs}

// An object is what the kernel's lists of all kinds have in common.
type object struct {
	id       uint32
	thread   uint32 // the one that made it; 0 if the kernel names none
	kernName string // the module that made it, if the kernel did
	foreign  bool   // see isForeign
}

// list returns the device's objects of one kind.
func (d *Device) list(kind Kind) ([]object, error) {
	conn, i := d.rdma, d.Index
	switch kind {
	case Contexts:
		return collect(conn.ContextsSeq(rdmanl.ContextReq{DevIndex: i}), func(o rdmanl.Context) object { return object{o.ID, o.PID, o.KernName, false} })
	case PDs:
		return collect(conn.PDsSeq(rdmanl.PDReq{DevIndex: i}), func(o rdmanl.PD) object { return object{o.ID, o.PID, o.KernName, false} })
	case CQs:
		return collect(conn.CQsSeq(rdmanl.CQReq{DevIndex: i}), func(o rdmanl.CQ) object { return object{o.ID, o.PID, o.KernName, false} })
	case QPs:
		return collect(conn.QPsSeq(rdmanl.QPReq{DevIndex: i}), func(o rdmanl.QP) object { return object{o.QPN, o.PID, o.KernName, false} })
	case MRs:
		return collect(conn.MRsSeq(rdmanl.MRReq{DevIndex: i}), func(o rdmanl.MR) object { return object{o.ID, o.PID, o.KernName, false} })
	case SRQs:
		return collect(conn.SRQsSeq(rdmanl.SRQReq{DevIndex: i}), func(o rdmanl.SRQ) object { return object{o.ID, o.PID, o.KernName, false} })
	case CMIDs:
		return collect(conn.CMIDsSeq(rdmanl.CMIDReq{DevIndex: i}), func(o rdmanl.CMID) object { return object{o.ID, o.PID, o.KernName, d.isForeign(o)} })
	}
	return nil, nil
}

func collect[T any](listed iter.Seq2[T, error], convert func(T) object) ([]object, error) {
	var objects []object
	for o, err := range listed {
		if err != nil {
			return nil, err
		}
		objects = append(objects, convert(o))
	}
	return objects, nil
}
