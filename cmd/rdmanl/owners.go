package main

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/inventory"
)

// An ownersReport is the JSON of `owners`.
type ownersReport struct {
	Time    time.Time                `json:"time"`
	Devices []inventory.DeviceOwners `json:"devices"`
}

func (in *invocation) owners(ctx context.Context) error {
	host, err := in.open(ctx, 0)
	if err != nil {
		return err
	}
	defer host.Close()
	start := time.Now()
	devices, listErr := host.Owners(ctx)
	if devices == nil {
		return listErr
	}
	err = in.print(ownersReport{start, devices}, len(devices), func() []string { return ownersTable(devices) })
	in.report(listErr)
	for _, d := range devices {
		in.report(d.Err)
		if d.OnlyQPsShort {
			in.warn(d.Name + ": some QPs may be missing; the other counts are complete")
		}
	}
	return err
}

type ownerRow struct {
	device string
	inventory.Owner
	// These say which counts may be too low.
	qpsShort, othersShort bool
}

func ownersTable(devices []inventory.DeviceOwners) []string {
	var rows []ownerRow
	for _, d := range devices {
		for _, o := range d.Owners {
			rows = append(rows, ownerRow{d.Name, o, d.Err != nil, d.Err != nil && !d.OnlyQPsShort})
		}
	}
	slices.SortStableFunc(rows, func(a, b ownerRow) int { return inventory.CompareOwners(a.Owner, b.Owner) })
	return table([]column[ownerRow]{
		{"DEVICE", left, func(r ownerRow) string { return r.device }},
		{"PID", right, func(r ownerRow) string {
			if r.Kind != inventory.OwnerProcess {
				return ""
			}
			return strconv.Itoa(r.PID)
		}},
		{"COMMAND", left, ownerRow.name},
		{"QPS", right, func(r ownerRow) string { return formatHeld(r.QPs, strconv.Itoa, r.qpsShort) }},
		{"MRS", right, func(r ownerRow) string { return formatHeld(r.MRs, strconv.Itoa, r.othersShort) }},
		{"REGISTERED", right, func(r ownerRow) string { return formatHeld(r.RegisteredBytes, formatBytes, r.othersShort) }},
		{"CQS", right, func(r ownerRow) string { return formatHeld(r.CQs, strconv.Itoa, r.othersShort) }},
		{"PDS", right, func(r ownerRow) string { return formatHeld(r.PDs, strconv.Itoa, r.othersShort) }},
		{"CTXS", right, func(r ownerRow) string { return formatHeld(r.Contexts, strconv.Itoa, r.othersShort) }},
		{"QP STATES", left, func(r ownerRow) string { return formatQPStates(r.QPStates) }},
		{"CONTAINER", optional, func(r ownerRow) string { return fmt.Sprintf("%.12s", r.ContainerID) }},
		{"POD", optional, func(r ownerRow) string { return r.PodUID }},
		{"CGROUP", optional, func(r ownerRow) string {
			if r.ContainerID != "" || r.Cgroup == "/" {
				return "" // it adds nothing to the other columns
			}
			return r.Cgroup
		}},
	}, rows)
}

// formatHeld marks an amount that may be too low: "5+", or "?" if nothing was seen.
func formatHeld[T int | uint64](amount T, format func(T) string, short bool) string {
	switch {
	case !short:
		return format(amount)
	case amount == 0:
		return "?"
	}
	return format(amount) + "+"
}

// name puts a kernel module in brackets, as ps does with kernel threads.
func (r ownerRow) name() string {
	switch r.Kind {
	case inventory.OwnerKernel:
		return "[" + r.Module + "]"
	case inventory.OwnerUnknown:
		return "(unknown)"
	default:
		return r.Command
	}
}

// formatQPStates gives "RTS:40 ERR:2", commonest first.
func formatQPStates(counts map[rdmanl.QPState]int) string {
	var parts []string
	for _, state := range slices.SortedFunc(maps.Keys(counts), func(a, b rdmanl.QPState) int {
		return cmp.Or(cmp.Compare(counts[b], counts[a]), cmp.Compare(a, b))
	}) {
		parts = append(parts, fmt.Sprintf("%v:%d", state, counts[state]))
	}
	return strings.Join(parts, " ")
}
