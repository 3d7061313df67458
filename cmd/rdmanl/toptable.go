package main

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/rdmanl/rdmanl/inventory"
)

// halts has the words for each state that a process does not leave by itself.
var halts = map[inventory.ProcessState]string{
	inventory.ProcessStopped: "stopped by a signal",
	inventory.ProcessTraced:  "stopped by a debugger",
	inventory.ProcessZombie:  "exited",
}

func mostStuckFirst(a, b inventory.Progress) int { return cmp.Compare(suspicion(b), suspicion(a)) }

// suspicion is higher the likelier an owner is to be why a job hangs.
func suspicion(p inventory.Progress) int {
	const ofKernel, moving, notKnown, still, inKernel, failed, halted = 0, 1, 2, 3, 4, 5, 6
	switch {
	case halts[p.State] != "":
		return halted
	case p.Failed > 0:
		return failed
	case p.Kind == inventory.OwnerKernel:
		return ofKernel
	case p.Retrying > 0:
		return still
	case moved(p):
		return moving
	case p.State == inventory.ProcessUninterruptible:
		return inKernel
	case p.Moving != nil:
		return still
	}
	return notKnown
}

func moved(p inventory.Progress) bool { return p.Moving != nil && *p.Moving > 0 }

// lines returns the frame as text. What is missing comes first, because a short screen cuts the end.
func (f topFrame) lines() []string {
	lines := slices.Concat(f.Errors, f.Notes)
	switch {
	case len(f.Processes) > 0:
		return append(lines, topTable(f.Processes)...)
	case len(lines) > 0:
		return lines
	case f.devices == 0:
		return []string{"no RDMA devices"}
	}
	return []string{"no process has a QP"}
}

func topTable(rows []inventory.Progress) []string {
	halted := make(map[workload]int) // the first such process of each
	for _, p := range rows {
		if w := workloadOf(p); halts[p.State] != "" && w != (workload{}) && halted[w] == 0 {
			halted[w] = p.PID
		}
	}
	owner := func(p inventory.Progress) inventory.QPOwner { return p.QPOwner }
	return table(slices.Concat(
		processColumns(owner),
		[]column[inventory.Progress]{
			// The title is padded so that columns do not jump between running and sleeping.
			{"STATE   ", left, func(p inventory.Progress) string { return string(p.State) }},
			{"QPS", right, func(p inventory.Progress) string { return formatHeld(p.QPs, strconv.Itoa, p.Incomplete) }},
			{"MOVING", right, func(p inventory.Progress) string {
				return formatHeld(*cmp.Or(p.Moving, new(int)), strconv.Itoa, p.Moving == nil || p.Incomplete || p.Unknown > 0)
			}},
			{"ERROR", right, func(p inventory.Progress) string { return formatHeld(p.Failed, strconv.Itoa, p.Incomplete) }},
		},
		workloadColumns(owner),
		[]column[inventory.Progress]{
			{"DEVICES", left, func(p inventory.Progress) string { return formatFirst(p.Devices) }},
			{"NOTE", optional, func(p inventory.Progress) string { return progressNote(p, halted[workloadOf(p)]) }},
		},
	), rows)
}

// A workload is a job, or else a pod. The zero value is neither.
type workload struct{ job, pod string }

func workloadOf(p inventory.Progress) workload {
	if p.JobID != "" {
		return workload{job: p.JobID}
	}
	return workload{pod: p.PodUID}
}

// formatFirst shortens a long list of names to "mlx5_0 and 7 more".
func formatFirst(names []string) string {
	if len(names) > 2 {
		return fmt.Sprintf("%s and %d more", names[0], len(names)-1)
	}
	return strings.Join(names, ",")
}

// progressNote says in words what a row shows. haltedPeer is a stopped process of the same workload, or 0.
func progressNote(p inventory.Progress, haltedPeer int) string {
	if halts[p.State] != "" {
		return halts[p.State]
	}
	var notes []string
	switch {
	case moved(p) && p.Retrying == 0:
		return ""
	case moved(p):
	case p.Moving != nil:
		notes = append(notes, "nothing moved")
	case p.Incomplete:
		notes = append(notes, "not all QPs could be read")
	case 0 < p.Unknown && p.Unknown < p.QPs:
		notes = append(notes, fmt.Sprintf("%d stood still, %d not known", p.QPs-p.Unknown, p.Unknown))
	default:
		notes = append(notes, "progress not known")
	}
	if p.Retrying > 0 {
		notes = append(notes, "repeats packets that a peer does not take")
	}
	if p.State == inventory.ProcessUninterruptible {
		notes = append(notes, "waiting in the kernel")
	} else if haltedPeer != 0 {
		notes = append(notes, fmt.Sprint("may be waiting for ", haltedPeer))
	}
	return strings.Join(notes, "; ")
}
