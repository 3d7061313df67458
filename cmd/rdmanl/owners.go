package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/inventory"
)

var ownersCommand = &command{
	name: "owners", args: deviceArgs, run: (*invocation).owners,
	summary: "who holds what, largest first",
	details: "Prints the QPs, MRs and other objects of each process and kernel module,\n" +
		"the addresses that it listens on, and its limit on locked memory (ulimit -l).\n" +
		"Processes outside this PID namespace are counted together as (unknown).\n" +
		"A count that may be too low is shown as 5+, or as ? if none was seen.",
}

// An ownersReport is the JSON of `owners`.
type ownersReport struct {
	Time    time.Time                `json:"time"`
	Devices []inventory.DeviceOwners `json:"devices"`
}

func (in *invocation) owners(ctx context.Context) error {
	start := time.Now()
	devices, listErr := in.host.Owners(ctx)
	if devices == nil {
		return listErr
	}
	devices = slices.DeleteFunc(devices, func(d inventory.DeviceOwners) bool { return in.excludes(d.Index) })
	err := in.print(ownersReport{start, devices}, len(devices), func() []string { return ownersTable(devices) })
	in.report(listErr)
	for _, d := range devices {
		in.report(d.Err)
		switch {
		case d.OnlyCMIDsShort:
			in.warn(formatDevice(d.Name, d.NetNS) + ": some CM IDs may be missing; the other counts are complete")
		case d.OnlyQPsShort:
			in.warn(formatDevice(d.Name, d.NetNS) + ": some QPs may be missing; the other counts are complete")
		}
	}
	return err
}

type ownerRow struct {
	device string
	netns  *inventory.NetNS
	inventory.Owner
	// These say which counts may be too low.
	qpsShort, cmIDsShort, othersShort bool
}

func ownersTable(devices []inventory.DeviceOwners) []string {
	var rows []ownerRow
	for _, d := range devices {
		short := d.Err != nil && !errors.Is(d.Err, errors.ErrUnsupported) // Without procfs only the names are missing.
		for _, o := range d.Owners {
			rows = append(rows, ownerRow{d.Name, d.NetNS, o, short && !d.OnlyCMIDsShort, d.OnlyCMIDsShort || short && !d.OnlyQPsShort && o.CMIDs > 0, short && !d.OnlyQPsShort && !d.OnlyCMIDsShort})
		}
	}
	slices.SortStableFunc(rows, func(a, b ownerRow) int { return inventory.CompareOwners(a.Owner, b.Owner) })
	return table(slices.Concat(
		[]column[ownerRow]{{"DEVICE", left, func(r ownerRow) string { return r.device }}},
		processColumns(ownerRow.identity),
		[]column[ownerRow]{
			{"QPS", right, func(r ownerRow) string { return formatHeld(r.QPs, strconv.Itoa, r.qpsShort) }},
			{"MRS", right, func(r ownerRow) string { return formatHeld(r.MRs, strconv.Itoa, r.othersShort) }},
			{"REGISTERED", right, func(r ownerRow) string { return formatHeld(r.RegisteredBytes, formatBytes, r.othersShort) }},
			{"CQS", right, func(r ownerRow) string { return formatHeld(r.CQs, strconv.Itoa, r.othersShort) }},
			{"PDS", right, func(r ownerRow) string { return formatHeld(r.PDs, strconv.Itoa, r.othersShort) }},
			{"CTXS", right, func(r ownerRow) string { return formatHeld(r.Contexts, strconv.Itoa, r.othersShort) }},
			{"QP STATES", left, func(r ownerRow) string { return formatQPStates(r.QPStates) }},
			{"CM IDS", right | optional, ownerRow.cmIDs},
			{"LISTENING", optional, func(r ownerRow) string { return formatListening(r.Listening) }},
		},
		workloadColumns(ownerRow.identity),
		[]column[ownerRow]{{"MEMLOCK", right | optional, ownerRow.lockedMemory}, {"CGROUP", optional, ownerRow.cgroup}},
		netnsColumns(rows, func(r ownerRow) *inventory.NetNS { return r.netns }),
	), rows)
}

// identity returns the owner without its counts.
func (r ownerRow) identity() inventory.QPOwner {
	return inventory.QPOwner{
		Kind: r.Kind, Module: r.Module, PID: r.PID, Command: r.Command, Cgroup: r.Cgroup,
		ContainerID: r.ContainerID, PodUID: r.PodUID, JobID: r.JobID, UID: r.UID,
	}
}

func (r ownerRow) cmIDs() string {
	if r.CMIDs == 0 && !r.cmIDsShort {
		return "" // Most hosts have none, and then need no column.
	}
	return formatHeld(r.CMIDs, strconv.Itoa, r.cmIDsShort)
}

func (r ownerRow) lockedMemory() string {
	if r.LockedMemoryUnlimited {
		return "unlimited"
	}
	return ifPresent(r.LockedMemoryLimit, formatBytes)
}

func (r ownerRow) cgroup() string {
	if r.ContainerID != "" || r.Cgroup == "/" {
		return "" // it adds nothing to the other columns
	}
	return r.Cgroup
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

// formatListening gives the first few addresses, so that one server does not widen every row.
func formatListening(addrs []netip.AddrPort) string {
	const most = 4
	var parts []string
	for _, addr := range addrs[:min(most, len(addrs))] {
		parts = append(parts, addr.String())
	}
	return strings.Join(parts, ",") + unlessZero(" and %d more", len(addrs)-len(parts))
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
