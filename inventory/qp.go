package inventory

import (
	"context"
	"iter"
	"net/netip"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/errs"
	"github.com/rdmanl/rdmanl/inventory/internal/locate"
	"github.com/rdmanl/rdmanl/inventory/internal/owners"
)

// A QP is a queue pair, with its owner and its peer.
type QP struct {
	// DeviceIndex, DeviceName and NetNS are the device's, as in [Device].
	DeviceIndex uint32 `json:"device_index"`
	DeviceName  string `json:"device_name"`
	NetNS       *NetNS `json:"netns,omitzero"`
	// Port is 0 until the QP is bound to one. Before Linux 5.11 it is always 0
	// for QP 0 and QP 1.
	Port uint32 `json:"port,omitzero"`
	// QPN is the QP's number. Each port has a QP 0 and a QP 1 of its own.
	QPN   uint32         `json:"qpn"`
	Type  rdmanl.QPType  `json:"type"`
	State rdmanl.QPState `json:"state"`
	// RemoteQPN is the number of the peer's QP. It is nil except on RC and UC QPs
	// that have been given one, which iWARP does not do.
	RemoteQPN *uint32 `json:"remote_qpn,omitzero"`
	// SendPSN and RecvPSN are the sequence numbers of the next packet to send and the next
	// one expected. They wrap within seconds on a fast link, so they show movement and not
	// volume: see [ProgressBetween]. Both are nil where they cannot follow the traffic: on iWARP,
	// irdma and usNIC devices, and on raw and XRC target QPs. Only RC and UC QPs have a RecvPSN.
	SendPSN *uint32 `json:"sq_psn,omitzero"`
	RecvPSN *uint32 `json:"rq_psn,omitzero"`
	// LivePSNs is true if any traffic of the QP is known to change one of those numbers. That
	// holds for the RC, UC and XRC initiator QPs of mlx5, mlx4, hfi1, qib and rxe. If it is false,
	// a change still shows movement, but no change shows nothing.
	LivePSNs bool `json:"live_psns,omitzero"`
	// Owner is the one in whose row [Host.Owners] counts the QP.
	Owner QPOwner `json:"owner"`
	// LocalAddr and PeerAddr are the ends of the QP's connection. Both are zero
	// unless the RDMA connection manager made it, between IP addresses, and the
	// QP's owner still holds its CM ID.
	LocalAddr netip.AddrPort `json:"local_addr,omitzero"`
	PeerAddr  netip.AddrPort `json:"peer_addr,omitzero"`
}

// A QPOwner is an [Owner] without its counts. The fields mean the same.
type QPOwner struct {
	Kind        OwnerKind    `json:"kind"`
	Module      string       `json:"module,omitzero"`
	PID         int          `json:"pid,omitzero"`
	Command     string       `json:"command,omitzero"`
	Cgroup      string       `json:"cgroup,omitzero"`
	ContainerID string       `json:"container_id,omitzero"`
	PodUID      string       `json:"pod_uid,omitzero"`
	JobID       string       `json:"job_id,omitzero"`
	UID         *uint32      `json:"uid,omitzero"`
	State       ProcessState `json:"state,omitzero"`
}

func newQPOwner(o *owners.Owner) QPOwner {
	return QPOwner{ownerKind(*o), o.Module, o.PID, o.Command, o.Cgroup, o.ContainerID, o.PodUID, o.JobID, o.UID, ProcessState(o.State)}
}

// QPs yields the QPs of every device that passes the filter, by device index and
// then by number. It needs no privilege, and sees the processes that [Host.Owners] sees.
//
// If a device fails, QPs yields what could be read of it, then its error, and then goes
// on to the other devices. That error is as in [DeviceOwners], and comes with a QP that
// has only DeviceIndex, DeviceName and NetNS. Any other error comes last, with the zero
// QP, whose DeviceName is empty.
//
// All devices are read before the first QP is yielded, so the loop's body may be slow.
// Cancelling ctx or closing the Host ends the loop with that error. At ctx's deadline,
// each device that has not been read fails, and the QPs of the others are still yielded.
// A device that hangs gives no QP. The loop holds about 40 bytes for each QP, and 64
// more for one with a peer.
func (h *Host) QPs(ctx context.Context) iter.Seq2[QP, error] {
	return func(yield func(QP, error) bool) {
		listed, listErr := h.list(ctx, locate.Options{})
		var devices []qpTable
		if !listFailed(listErr) {
			devices = h.readQPTables(ctx, listed.Devices)
		}
		listed.close() // A slow loop must not keep a deleted pod's namespace alive.
		send := func(qp QP, err error) bool {
			if ended := h.cancelled(ctx); ended != nil {
				yield(QP{}, ended)
				return false
			}
			return yield(qp, err)
		}
		for _, d := range devices {
			for _, row := range d.rows {
				if !send(d.qp(row), nil) {
					return
				}
			}
			if d.err != nil && !send(d.device, d.err) {
				return
			}
		}
		if listErr != nil {
			send(QP{}, listErr)
		}
	}
}

// A qpTable is the result of reading one device's QPs.
type qpTable struct {
	device QP // has only the device's fields
	rows   []owners.QP
	psns   psnSource
	err    error
}

func (h *Host) readQPTables(ctx context.Context, devices []locate.Device) []qpTable {
	reader := owners.NewReader(h.locator.System, h.config.ProcRoot)
	// Owners makes the same requests, so a device that hangs for one hangs for both.
	results := readDevices(ctx, h, kindOwners, devices, func(step stepFunc, d locate.Device, _ func(qpTable)) (qpTable, error) {
		rows, err := reader.QPs(d.Sockets.Conn, step, d.Index)
		psns, driverErr := h.psnSourceOf(d, rows)
		if err = errs.Worse(err, driverErr); err != nil {
			err = checkGone(d, err)
		}
		return qpTable{rows: rows, psns: psns}, err
	})
	tables := make([]qpTable, len(results))
	for i, r := range results {
		d := devices[i]
		tables[i] = qpTable{QP{DeviceIndex: d.Index, DeviceName: d.Name, NetNS: newNetNS(d.NetNS)}, r.value.rows, r.value.psns, deviceError(d, r.Err)}
	}
	return tables
}

// qp returns the QP that one of the table's rows stands for.
func (t *qpTable) qp(row owners.QP) QP {
	qp := t.device
	qp.Port, qp.QPN, qp.Type, qp.State, qp.Owner = row.Port, row.QPN, row.Type, row.State, newQPOwner(row.Owner)
	qp.setPSNs(t.psns, row.SendPSN, row.RecvPSN)
	if remote := row.RemoteQPN; remote != 0 {
		qp.RemoteQPN = &remote
	}
	if row.Ends != nil {
		qp.LocalAddr, qp.PeerAddr = row.Ends.Local, row.Ends.Peer
	}
	return qp
}
