package inventory

import (
	"cmp"
	"context"
	"errors"
	"net/netip"
	"slices"
	"time"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/inventory/internal/locate"
	"github.com/rdmanl/rdmanl/inventory/internal/owners"
)

// DeviceOwners says who holds the objects of one device.
type DeviceOwners struct {
	// Index, Name, NodeGUID and NetNS are the device's, as in [Device].
	Index    uint32      `json:"index"`
	Name     string      `json:"name"`
	NodeGUID rdmanl.GUID `json:"node_guid,omitzero"`
	NetNS    *NetNS      `json:"netns,omitzero"`
	// Owners is sorted by [CompareOwners]. Every object is in exactly one row,
	// so on a device at rest the rows add up to [Device.Resources].
	Owners []Owner `json:"owners,omitzero"`
	// OnlyQPsShort is true if the only failure in Err is that the list of QPs is
	// incomplete, as when the driver cannot query one. The rows' QPs and QPStates
	// can then be too low, and their other counts are complete.
	OnlyQPsShort bool `json:"only_qps_short,omitzero"`
	// OnlyCMIDsShort says the same of the rows' CMIDs and Listening.
	OnlyCMIDsShort bool `json:"only_cm_ids_short,omitzero"`
	// ContextsInferred is true before Linux 5.13, which cannot list contexts. The
	// rows then count only those that have a PD or a CQ. This is no error.
	ContextsInferred bool `json:"contexts_inferred,omitzero"`

	// Duration and Err are as in [Device]. With an error, Owners can count too
	// few or lack the names of processes. [rdmanl.ErrIncomplete] says that objects
	// came and went too fast, or that the driver cannot report one. [errors.ErrUnsupported]
	// says that the counts are whole, but [Config.ProcRoot] is missing or of no use.
	Duration time.Duration `json:"-"`
	Err      error         `json:"-"`
}

// An OwnerKind says what an [Owner] is.
type OwnerKind string

// The kinds of owner.
const (
	OwnerProcess OwnerKind = "process"
	// OwnerKernel is a module. A QP that the connection manager made for one, such as
	// nvme_rdma, is that module's for as long as it keeps the CM ID.
	OwnerKernel OwnerKind = "kernel"
	// OwnerUnknown holds the objects of processes outside the caller's PID
	// namespace, and those of a context in which every thread that made something
	// has exited, even if that happened during the call. A CM ID belongs to no
	// context, so it comes here as soon as the thread that made it exits.
	OwnerUnknown OwnerKind = "unknown"
)

// A ProcessState says what a process was doing at the moment when it was read. It is that of
// the main thread or, if that has exited before the others, of one of them. The empty state
// means not known.
//
// Procfs has no state for a process in a frozen control group, such as a paused container.
// It shows as sleeping with cgroup v2, and as uninterruptible with v1.
type ProcessState string

// The states of a process, with the letters that ps shows for them.
const (
	ProcessRunning         ProcessState = "running"         // R: on a CPU or waiting for one, as when it polls a CQ
	ProcessSleeping        ProcessState = "sleeping"        // S or I
	ProcessUninterruptible ProcessState = "uninterruptible" // D: waiting in the kernel, as for a disk or a driver
	ProcessStopped         ProcessState = "stopped"         // T: by a signal, such as SIGSTOP
	ProcessTraced          ProcessState = "traced"          // t: stopped by a debugger
	ProcessZombie          ProcessState = "zombie"          // Z or X: every thread has exited
)

// An Owner is a process, a kernel module or all unknown owners together, with
// what it holds on one device.
type Owner struct {
	Kind OwnerKind `json:"kind"`
	// Module is set for OwnerKernel.
	Module string `json:"module,omitzero"`
	// PID is set for OwnerProcess, in the caller's PID namespace. If procfs
	// is missing or hides the process, it is the ID of one of its threads, and
	// the fields from Command to LockedMemoryUnlimited are empty.
	PID int `json:"pid,omitzero"`
	// Command is the process's name, which it can set to any 15 bytes.
	Command string `json:"command,omitzero"`
	// Cgroup is the path of its control group. With cgroup v1 a process has several,
	// and this is one that shows its job, or else its container.
	Cgroup string `json:"cgroup,omitzero"`
	// ContainerID and PodUID are empty unless one of its control groups shows them.
	// The ID of an LXC container is its name.
	ContainerID string `json:"container_id,omitzero"`
	PodUID      string `json:"pod_uid,omitzero"`
	// JobID is the job that one of its control groups shows, or empty:
	//   - Slurm: the number, such as "77", or the unique ID (SLUID) by which Slurm 26.05
	//     names control groups by default, such as "sEKNKTV3WPV500".
	//   - PBS: "1234.head", or "1234[5].head" in an array. Where the control group lacks the
	//     server's name, as with PBS Professional on cgroup v2, it is "1234".
	//   - Flux: "f3AbCdEfGh", with a plain f where Flux's commands print ƒ.
	// Of nested jobs the outermost counts, and of nested containers the innermost. With
	// cgroup v2, a step's slurmstepd is part of the job.
	JobID string `json:"job_id,omitzero"`
	// UID is the process's real user ID in the caller's user namespace, or nil if
	// procfs does not show the process.
	UID *uint32 `json:"uid,omitzero"`
	// State is empty if the owner is no process, or procfs does not show it.
	State ProcessState `json:"state,omitzero"`
	// LockedMemoryLimit is the process's soft limit on locked memory (ulimit -l), in bytes.
	// Registering memory beyond it fails, unless the process has CAP_IPC_LOCK. It is nil
	// if there is no limit, and LockedMemoryUnlimited is then true, or if the limit is not known.
	LockedMemoryLimit     *uint64 `json:"locked_memory_limit_bytes,omitzero"`
	LockedMemoryUnlimited bool    `json:"locked_memory_unlimited,omitzero"`

	Contexts int `json:"contexts"`
	PDs      int `json:"pds"`
	CQs      int `json:"cqs"`
	QPs      int `json:"qps"`
	// QPStates splits QPs by state. It is nil without QPs.
	QPStates map[rdmanl.QPState]int `json:"qp_states,omitzero"`
	MRs      int                    `json:"mrs"`
	// RegisteredBytes adds up the lengths of the MRs, stopping at the largest
	// uint64. It is not pinned memory: MRs can overlap or page on demand.
	RegisteredBytes uint64 `json:"registered_bytes"`
	// CMIDs counts the endpoints of the RDMA connection manager that are bound to the device.
	// A listener on a wildcard address has one on every device, and an endpoint that has no
	// address yet is on none.
	CMIDs int `json:"cm_ids,omitzero"`
	// Listening has the IP addresses that those listen on, sorted and each once, or is nil. They
	// are addresses in the owner's network namespace, which need not be the caller's or the
	// device's. A listener on a native InfiniBand address (AF_IB) is only counted.
	Listening []netip.AddrPort `json:"listening,omitzero"`
}

// CompareOwners orders owners largest first, for [slices.SortFunc]: by QPs,
// then registered bytes, then their other objects.
func CompareOwners(a, b Owner) int {
	return cmp.Or(
		cmp.Compare(b.QPs, a.QPs),
		cmp.Compare(b.RegisteredBytes, a.RegisteredBytes),
		cmp.Compare(b.Contexts+b.PDs+b.CQs+b.MRs+b.CMIDs, a.Contexts+a.PDs+a.CQs+a.MRs+a.CMIDs),
		cmp.Compare(a.Kind, b.Kind),
		cmp.Compare(a.PID, b.PID),
		cmp.Compare(a.Module, b.Module),
	)
}

// Owners tells who holds the contexts, PDs, CQs, QPs, MRs and CM IDs of every device
// that passes the filter. It needs no privilege, but sees only the processes
// of the caller's PID namespace. Errors and ctx work as in [Host.Snapshot].
//
// It lists every QP, which on hardware is a firmware command each. Linux 5.10 reports a QP
// under the maker of its PD.
func (h *Host) Owners(ctx context.Context) ([]DeviceOwners, error) {
	listed, listErr := h.list(ctx, locate.Options{})
	defer listed.close()
	if listFailed(listErr) {
		return nil, listErr
	}
	reader := owners.NewReader(h.locator.System, h.config.ProcRoot)
	results := readDevices(ctx, h, kindOwners, listed.Devices, func(step stepFunc, d locate.Device, _ func(owners.Holdings)) (owners.Holdings, error) {
		found, err := reader.Holdings(d.Sockets.Conn, step, d.Index)
		if err != nil {
			err = checkGone(d, err)
		}
		return found, err
	})
	if err := h.cancelled(ctx); err != nil {
		return nil, err
	}
	devices := make([]DeviceOwners, len(results))
	for i, r := range results {
		d := listed.Devices[i]
		devices[i] = DeviceOwners{
			Index: d.Index, Name: d.Name, NodeGUID: rdmanl.GUID(d.NodeGUID), NetNS: newNetNS(d.NetNS),
			Owners: newOwners(r.value.Rows), ContextsInferred: r.value.ContextsInferred,
			// The device can have gone or hung since its QPs were listed.
			OnlyQPsShort:   r.value.OnlyQPsShort && errors.Is(r.Err, rdmanl.ErrIncomplete),
			OnlyCMIDsShort: r.value.OnlyCMIDsShort && errors.Is(r.Err, rdmanl.ErrIncomplete),
			Duration:       r.Duration, Err: deviceError(d, r.Err),
		}
	}
	return devices, listErr
}

func newOwners(rows []owners.Holding) (all []Owner) {
	for _, h := range rows {
		slices.SortFunc(h.Listening, netip.AddrPort.Compare)
		all = append(all, Owner{
			Kind: ownerKind(h.Owner), Module: h.Module, PID: h.PID, Command: h.Command, Cgroup: h.Cgroup,
			ContainerID: h.ContainerID, PodUID: h.PodUID, JobID: h.JobID, UID: h.UID, State: ProcessState(h.State),
			LockedMemoryLimit: h.LockedMemory.Bytes, LockedMemoryUnlimited: h.LockedMemory.Unlimited,
			Contexts: h.Contexts, PDs: h.PDs, CQs: h.CQs, QPs: h.QPs, QPStates: h.QPStates, MRs: h.MRs, RegisteredBytes: h.RegisteredBytes,
			CMIDs: h.CMIDs, Listening: slices.Compact(h.Listening),
		})
	}
	slices.SortFunc(all, CompareOwners)
	return all
}

func ownerKind(o owners.Owner) OwnerKind {
	switch {
	case o.Module != "":
		return OwnerKernel
	case o.PID != 0:
		return OwnerProcess
	}
	return OwnerUnknown
}
