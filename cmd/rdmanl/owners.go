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
	switch {
	case in.json:
		err = writeJSON(in.stdout, ownersReport{start, devices}, "  ")
	case len(devices) == 0:
		in.warn(noDevices)
	default:
		err = writeLines(in.stdout, ownersTable(devices)...)
	}
	in.report(listErr)
	for _, d := range devices {
		in.report(d.Err)
	}
	return err
}

type ownerRow struct {
	device string
	inventory.Owner
}

func ownersTable(devices []inventory.DeviceOwners) []string {
	var rows []ownerRow
	for _, d := range devices {
		for _, o := range d.Owners {
			rows = append(rows, ownerRow{d.Name, o})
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
		{"QPS", right, func(r ownerRow) string { return strconv.Itoa(r.QPs) }},
		{"MRS", right, func(r ownerRow) string { return strconv.Itoa(r.MRs) }},
		{"REGISTERED", right, func(r ownerRow) string { return formatBytes(r.RegisteredBytes) }},
		{"CQS", right, func(r ownerRow) string { return strconv.Itoa(r.CQs) }},
		{"PDS", right, func(r ownerRow) string { return strconv.Itoa(r.PDs) }},
		{"CTXS", right, func(r ownerRow) string { return strconv.Itoa(r.Contexts) }},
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
