package nlserver

import (
	"cmp"
	"maps"
	"slices"
	"syscall"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/nldev"
	"github.com/rdmanl/rdmanl/internal/wire"
	"github.com/rdmanl/rdmanl/inventory"
	"github.com/rdmanl/rdmanl/rdmafake/internal/machine"
)

// summaryOrder is that of enum rdma_restrack_type.
var summaryOrder = []machine.Kind{machine.PDs, machine.CQs, machine.QPs, machine.CMIDs, machine.MRs, machine.Contexts, machine.SRQs}

// getResources follows fill_res_info.
func getResources(_ *request, d *machine.Device) ([]wire.Attr, error) {
	if d.Info.Resources == nil {
		return nil, extAckError{syscall.EOPNOTSUPP, "rdmafake: the snapshot gives this device no Resources"}
	}
	// An unknown kind has index -1, which as a uint sorts last.
	position := func(name string) uint { return uint(slices.Index(summaryOrder, machine.Kind(name))) }
	var entries []wire.Attr
	for _, name := range slices.SortedFunc(maps.Keys(d.Info.Resources), func(a, b string) int {
		return cmp.Or(cmp.Compare(position(a), position(b)), cmp.Compare(a, b))
	}) {
		entry := []wire.Attr{wire.String(nldev.AttrResSummaryEntryName, name), wire.U64(nldev.AttrResSummaryEntryCurr, d.Count(machine.Kind(name)))}
		if limit := d.Info.Resources[name].Limit; limit != nil {
			entry = append(entry, wire.U64(nldev.AttrResSummaryEntryMax, *limit))
		}
		entries = append(entries, wire.Nest(nldev.AttrResSummaryEntry, entry...))
	}
	return about(d, wire.Nest(nldev.AttrResSummary, entries...)), nil
}

// A kind is how objects of one kind appear on the wire.
type kind struct {
	machine.Kind
	table, entry, id uint16
}

var (
	contexts = kind{machine.Contexts, nldev.AttrResCtx, nldev.AttrResCtxEntry, nldev.AttrResCtxN}
	pds      = kind{machine.PDs, nldev.AttrResPD, nldev.AttrResPDEntry, nldev.AttrResPDN}
	cqs      = kind{machine.CQs, nldev.AttrResCQ, nldev.AttrResCQEntry, nldev.AttrResCQN}
	qps      = kind{machine.QPs, nldev.AttrResQP, nldev.AttrResQPEntry, nldev.AttrResLQPN}
	mrs      = kind{machine.MRs, nldev.AttrResMR, nldev.AttrResMREntry, nldev.AttrResMRN}
	cmIDs    = kind{machine.CMIDs, nldev.AttrResCMID, nldev.AttrResCMIDEntry, nldev.AttrResCMIDN}
)

func (k kind) command() command { return command{get: onDevice(k.get), dump: k.dump} }

// get follows res_get_common_doit.
func (k kind) get(r *request, d *machine.Device) ([]wire.Attr, error) {
	perPort := k == qps || k == cmIDs
	if perPort {
		if _, err := r.port(d); err != nil {
			return nil, err
		}
	}
	id, run := d.ObjectFrom(k.Kind, r.u32(k.id))
	switch {
	case run == nil || id != r.u32(k.id):
		return nil, syscall.ENOENT
	case perPort && run.Port != r.u32(nldev.AttrPortIndex):
		return nil, syscall.EAGAIN
	}
	attrs, err := k.attrs(d, id, run)
	if err != nil {
		return nil, err
	}
	return about(d, attrs...), nil
}

func (k kind) dump(r *request) (dump, error) {
	return dumpTable(r, k.table, k.entry, func(d *machine.Device, from uint32) (uint32, []wire.Attr, error) {
		id, run := d.ObjectFrom(k.Kind, from)
		for run != nil && r.has(nldev.AttrPortIndex) && run.Port != r.u32(nldev.AttrPortIndex) {
			id, run = d.ObjectFrom(k.Kind, run.First+run.Count)
		}
		if run == nil {
			return 0, nil, nil
		}
		attrs, err := k.attrs(d, id, run)
		return id, attrs, err
	}), nil
}

func (k kind) attrs(d *machine.Device, id uint32, run *machine.Run) ([]wire.Attr, error) {
	attrs := []wire.Attr{wire.U32(k.id, id)}
	switch k {
	case qps:
		if err := d.Fault(machine.QueryQP, run.Port); err != nil {
			return nil, err
		}
		attrs = append(attrs, wire.U32(nldev.AttrPortIndex, run.Port),
			wire.U8(nldev.AttrResType, uint8(rdmanl.QPTypeRC)), wire.U8(nldev.AttrResState, uint8(run.State)), wire.U32(nldev.AttrResSQPSN, run.PSN),
			// These come with every RC QP.
			wire.U32(nldev.AttrResRQPN, 0), wire.U32(nldev.AttrResRQPSN, run.PSN), wire.U8(nldev.AttrResPathMigState, uint8(rdmanl.MigStateMigrated)))
	case cmIDs:
		attrs = append(attrs, cmIDAttrs(run)...)
	case cqs:
		attrs = append(attrs, wire.U64(nldev.AttrResUseCount, run.CQUsers(id)))
	case mrs:
		attrs = append(attrs, wire.U64(nldev.AttrResMRLen, run.Length))
	}
	h := run.Holding
	switch {
	case h == nil:
		return attrs, nil
	case h.Owner.Kind == inventory.OwnerKernel:
		return append(attrs, wire.String(nldev.AttrResKernName, h.Owner.Module)), nil
	case (k == pds || k == cqs) && h.Context != nil:
		attrs = append(attrs, wire.U32(nldev.AttrResCtxN, *h.Context))
	case (k == qps || k == mrs) && h.PD != nil:
		attrs = append(attrs, wire.U32(nldev.AttrResPDN, *h.PD))
	}
	if h.Owner.PID != 0 {
		attrs = append(attrs, wire.U32(nldev.AttrResPID, uint32(h.Owner.PID)))
	}
	return attrs, nil
}

// onlyCounted serves a kind of which a snapshot gives nothing but the number. It can
// answer only for a device that has none.
func onlyCounted(kind machine.Kind) command {
	return command{
		get: onDevice(func(_ *request, d *machine.Device) ([]wire.Attr, error) {
			if d.Count(kind) > 0 {
				return nil, errNotModelled
			}
			return nil, syscall.ENOENT
		}),
		dump: func(r *request) (dump, error) {
			if d, _ := r.device(); d != nil && d.Count(kind) > 0 {
				return nil, errNotModelled
			}
			return dumpTable(r, 0, 0, func(*machine.Device, uint32) (uint32, []wire.Attr, error) { return 0, nil, nil }), nil
		},
	}
}
