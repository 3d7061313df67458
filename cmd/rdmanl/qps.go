package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"iter"
	"slices"
	"strconv"
	"strings"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/inventory"
)

var qpsCommand = &command{
	name: "qps", args: deviceArgs, run: (*invocation).qps,
	summary: "each QP, with its owner and peer",
	details: "Prints a line for each QP, with its process, user, and job or pod. A peer's\n" +
		"address is known only if the RDMA connection manager made the connection.\n" +
		"SQ PSN and RQ PSN are the next sequence numbers to send and to receive. A\n" +
		"dash means that this driver or type of QP has none.",
	flags: func(fs *flag.FlagSet, o *options) {
		fs.Func("state", "only QPs in `STATE`, such as RTS or err", o.qpFilter.setState)
		fs.Func("pid", "only the QPs of the process `PID`", o.qpFilter.setPID)
		jobFlag(fs, o)
	},
}

// A qpFilter chooses QPs. The zero value chooses all.
type qpFilter struct {
	state *rdmanl.QPState
	pid   int
	job   string
}

// setState takes a state's name in upper or lower case, also as verbs and the
// kernel spell it (IBV_QPS_ERR, IB_QPS_ERR), and ERROR for ERR.
func (f *qpFilter) setState(text string) error {
	name := strings.TrimPrefix(strings.TrimPrefix(strings.ToUpper(text), "IBV_QPS_"), "IB_QPS_")
	if name == "ERROR" {
		name = rdmanl.QPStateErr.String()
	}
	var names []string
	for state := rdmanl.QPStateReset; state <= rdmanl.QPStateErr; state++ {
		if name == state.String() {
			f.state = &state
			return nil
		}
		names = append(names, state.String())
	}
	return errors.New("want one of " + strings.Join(names, ", "))
}

func (f *qpFilter) setPID(text string) error {
	pid, err := strconv.ParseInt(text, 10, 32)
	if err != nil || pid <= 0 {
		return errors.New("want a process's ID, which is a positive number")
	}
	f.pid = int(pid)
	return nil
}

func (f *qpFilter) matchesState(qp inventory.QP) bool { return f.state == nil || qp.State == *f.state }
func (f *qpFilter) matchesPID(qp inventory.QP) bool   { return f.pid == 0 || qp.Owner.PID == f.pid }

func (in *invocation) qps(ctx context.Context) error {
	// A device can have no QPs, so their list does not tell whether there are devices.
	snapshot, err := in.snapshot(ctx, 0)
	if snapshot == nil {
		return err
	}
	if len(snapshot.Devices) == 0 && err == nil && !in.json {
		in.warnNoDevices()
		return nil
	}
	return in.printQPs(in.host.QPs(ctx))
}

// printQPs writes JSON as the QPs come. A table has to wait for its widest cell.
func (in *invocation) printQPs(qps iter.Seq2[inventory.QP, error]) error {
	var rows []inventory.QP
	var failures []error
	jobs := jobFilter{id: in.qpFilter.job}
	ownerless := 0 // QPs that -pid left out, though they may be that process's
	for qp, err := range qps {
		switch ofDevice := qp.DeviceName != ""; {
		case !ofDevice && !errors.Is(err, rdmanl.ErrIncomplete):
			return err
		case ofDevice && in.excludes(qp.DeviceIndex):
		case err != nil:
			failures = append(failures, err)
		case in.excludesPort(qp.DeviceName, qp.DeviceIndex, qp.Port), !jobs.keeps(qp.Owner), !in.qpFilter.matchesState(qp):
		case !in.qpFilter.matchesPID(qp):
			if qp.Owner.Kind == inventory.OwnerUnknown {
				ownerless++
			}
		case in.json:
			if err := writeJSON(in.stdout, qp, ""); err != nil {
				return err
			}
		default:
			rows = append(rows, qp)
		}
	}
	var err error
	if !in.json {
		err = writeLines(in.stdout, qpsTable(rows)...)
	}
	// The messages come last, where a long list does not scroll them away.
	if ownerless > 0 {
		in.warn(fmt.Sprintf("-pid left out QPs whose owner is not known, %d in all. Without -pid they show as (unknown)", ownerless))
	}
	for _, note := range jobs.notes() {
		in.warn(note)
	}
	for _, failure := range failures {
		in.report(failure)
	}
	return err
}

func qpsTable(qps []inventory.QP) []string {
	owner := func(qp inventory.QP) inventory.QPOwner { return qp.Owner }
	number := func(n uint32) string { return fmt.Sprint(n) }
	return table(slices.Concat(
		[]column[inventory.QP]{
			{"DEVICE", left, func(qp inventory.QP) string { return qp.DeviceName }},
			{"PORT", right, func(qp inventory.QP) string { return unlessZero("%d", qp.Port) }},
			{"QPN", right, func(qp inventory.QP) string { return fmt.Sprint(qp.QPN) }},
			{"TYPE", left, func(qp inventory.QP) string { return qp.Type.String() }},
			{"STATE", left, func(qp inventory.QP) string { return qp.State.String() }},
		},
		processColumns(owner),
		[]column[inventory.QP]{
			{"PEER", left, func(qp inventory.QP) string { return unlessZero("%v", qp.PeerAddr) }},
			{"PEER QPN", right, func(qp inventory.QP) string { return ifPresent(qp.RemoteQPN, number) }},
			{"SQ PSN", right, func(qp inventory.QP) string { return ifPresent(qp.SendPSN, number) }},
			{"RQ PSN", right, func(qp inventory.QP) string { return ifPresent(qp.RecvPSN, number) }},
		},
		workloadColumns(owner),
		netnsColumns(qps, func(qp inventory.QP) *inventory.NetNS { return qp.NetNS }),
	), qps)
}
