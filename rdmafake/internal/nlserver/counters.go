package nlserver

import (
	"errors"
	"maps"
	"slices"
	"syscall"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/nldev"
	"github.com/rdmanl/rdmanl/internal/wire"
	"github.com/rdmanl/rdmanl/inventory"
	"github.com/rdmanl/rdmanl/rdmafake/internal/machine"
)

// getStat follows nldev_stat_get_doit. A snapshot shows neither a port's counter mode
// nor the counters of MRs.
func getStat(r *request) ([]wire.Attr, error) {
	switch {
	case !r.has(nldev.AttrStatRes):
		return onPort(getCounters)(r)
	case r.has(nldev.AttrStatCounterID):
		return onPort(getQPCounter)(r)
	}
	return nil, errNotModelled
}

// getCounters follows stat_get_doit_default_counter, which turns any failure into EINVAL.
func getCounters(_ *request, d *machine.Device, p *machine.Port) ([]wire.Attr, error) {
	switch err := d.Fault(machine.QueryCounters, p.Info.Number); {
	case p.HasCounters && errors.Is(err, machine.ErrHung):
		return nil, err
	case !p.HasCounters || err != nil:
		return nil, syscall.EINVAL
	}
	return about(d, counterTable(p.CounterNames(), p.Info.Counters)), nil
}

// counterTable leaves out the names that have no value.
func counterTable(names []string, values map[string]uint64) wire.Attr {
	var entries []wire.Attr
	for _, name := range names {
		if value, ok := values[name]; ok {
			entries = append(entries, wire.Nest(nldev.AttrStatHWCounterEntry,
				wire.String(nldev.AttrStatHWCounterEntryName, name), wire.U64(nldev.AttrStatHWCounterEntryValue, value)))
		}
	}
	return wire.Nest(nldev.AttrStatHWCounters, entries...)
}

func getCounterStatus(_ *request, d *machine.Device, p *machine.Port) ([]wire.Attr, error) {
	if !p.HasCounters {
		return nil, syscall.EINVAL
	}
	var entries []wire.Attr
	for i, name := range p.CounterNames() {
		entry := []wire.Attr{wire.String(nldev.AttrStatHWCounterEntryName, name), wire.U32(nldev.AttrStatHWCounterIndex, uint32(i))}
		if _, on := p.Info.Counters[name]; p.IsOptional(name) {
			entry = append(entry, flag(nldev.AttrStatHWCounterDynamic, on))
		}
		entries = append(entries, wire.Nest(nldev.AttrStatHWCounterEntry, entry...))
	}
	return about(d, wire.Nest(nldev.AttrStatHWCounters, entries...)), nil
}

// setCounters switches optional counters. It does not bind QPs.
func setCounters(r *request, d *machine.Device, p *machine.Port) ([]wire.Attr, error) {
	if r.has(nldev.AttrStatRes) {
		return nil, errNotModelled
	}
	var indices []uint32
	for _, a := range wire.SplitAttrs(r.attrs[nldev.AttrStatHWCounters]) {
		indices = append(indices, wire.Native.Uint32(a.Value))
	}
	return about(d), d.EnableCounters(p, indices)
}

func getQPCounter(r *request, d *machine.Device, p *machine.Port) ([]wire.Attr, error) {
	id := r.u32(nldev.AttrStatCounterID)
	switch c, port := qpCounterFrom(d, id); {
	case c == nil || c.ID != id:
		return nil, syscall.ENOENT
	case port != p.Info.Number:
		return nil, syscall.EAGAIN
	default:
		return about(d, qpCounterAttrs(c, port)...), nil
	}
}

func dumpQPCounters(r *request) (dump, error) {
	if r.u32(nldev.AttrStatRes) != nldev.AttrResQP {
		return nil, errNotModelled
	}
	return dumpTable(r, nldev.AttrStatCounter, nldev.AttrStatCounterEntry, func(d *machine.Device, from uint32) (uint32, []wire.Attr, error) {
		c, port := qpCounterFrom(d, from)
		if c == nil {
			return 0, nil, nil
		}
		return c.ID, qpCounterAttrs(c, port), nil
	}), nil
}

// qpCounterFrom returns the first QP counter whose ID is at least id, or nil, and its port.
func qpCounterFrom(d *machine.Device, id uint32) (first *inventory.QPCounter, port uint32) {
	for _, p := range d.Ports {
		for i, c := range p.Info.QPCounters {
			if c.ID >= id && (first == nil || c.ID < first.ID) {
				first, port = &p.Info.QPCounters[i], p.Info.Number
			}
		}
	}
	return first, port
}

// qpCounterAttrs follows fill_res_counter_entry.
func qpCounterAttrs(c *inventory.QPCounter, port uint32) []wire.Attr {
	mode := rdmanl.CounterModeManual
	if c.Auto {
		mode = rdmanl.CounterModeAuto
	}
	var bound []wire.Attr
	for _, qpn := range c.QPs {
		bound = append(bound, wire.Nest(nldev.AttrResQPEntry, wire.U32(nldev.AttrResLQPN, qpn)))
	}
	attrs := []wire.Attr{
		wire.U32(nldev.AttrPortIndex, port), wire.U32(nldev.AttrStatCounterID, c.ID), wire.U32(nldev.AttrStatMode, uint32(mode)),
		wire.Nest(nldev.AttrResQP, bound...), counterTable(slices.Sorted(maps.Keys(c.Counters)), c.Counters),
	}
	if c.QPType != nil {
		attrs = append(attrs, wire.U8(nldev.AttrResType, uint8(*c.QPType)))
	}
	if c.ThreadID != 0 {
		attrs = append(attrs, wire.U32(nldev.AttrResPID, c.ThreadID))
	}
	return attrs
}
