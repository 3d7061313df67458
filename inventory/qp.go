package inventory

import (
	"context"
	"iter"
	"net/netip"

	"github.com/rdmanl/rdmanl"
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
	Kind        OwnerKind `json:"kind"`
	Module      string    `json:"module,omitzero"`
	PID         int       `json:"pid,omitzero"`
	Command     string    `json:"command,omitzero"`
	Cgroup      string    `json:"cgroup,omitzero"`
	ContainerID string    `json:"container_id,omitzero"`
	PodUID      string    `json:"pod_uid,omitzero"`
	JobID       string    `json:"job_id,omitzero"`
	UID         *uint32   `json:"uid,omitzero"`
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
func (h *Host) QPs(ctx context.Context) iter.Seq2[QP, error] {
	return func(yield func(QP, error) bool) {
		devices, listErr := h.readAllQPs(ctx)
		send := func(qp QP, err error) bool {
			if ended := h.cancelled(ctx); ended != nil {
				yield(QP{}, ended)
				return false
			}
			return yield(qp, err)
		}
		for _, d := range devices {
			for _, row := range d.table {
				if !send(d.device.with(row), nil) {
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

// deviceQPs is the result of reading one device.
type deviceQPs struct {
	device QP // has only the device's fields
	table  []owners.QP
	err    error
}

// readAllQPs returns the devices' QPs, and any error from listing the devices. It closes
// their namespaces before it returns, so that a slow loop over the QPs does not keep a
// deleted pod's namespace alive.
func (h *Host) readAllQPs(ctx context.Context) ([]deviceQPs, error) {
	listed, listErr := h.list(ctx, locate.Options{})
	defer listed.close()
	if listFailed(listErr) {
		return nil, listErr
	}
	reader := owners.NewReader(h.locator.System, h.config.ProcRoot)
	// Owners makes the same requests, so a device that hangs for one hangs for both.
	results := readDevices(ctx, h, kindOwners, listed.Devices, func(step stepFunc, d locate.Device, _ func([]owners.QP)) ([]owners.QP, error) {
		table, err := reader.QPs(d.Sockets.Conn, step, d.Index)
		if err != nil {
			err = checkGone(d, err)
		}
		return table, err
	})
	devices := make([]deviceQPs, len(results))
	for i, r := range results {
		d := listed.Devices[i]
		devices[i] = deviceQPs{QP{DeviceIndex: d.Index, DeviceName: d.Name, NetNS: newNetNS(d.NetNS)}, r.value, deviceError(d, r.Err)}
	}
	return devices, listErr
}

// with adds a row to a QP that has only its device.
func (qp QP) with(row owners.QP) QP {
	o := row.Owner
	qp.Port, qp.QPN, qp.Type, qp.State = row.Port, row.QPN, row.Type, row.State
	qp.Owner = QPOwner{ownerKind(*o), o.Module, o.PID, o.Command, o.Cgroup, o.ContainerID, o.PodUID, o.JobID, o.UID}
	if remote := row.RemoteQPN; remote != 0 {
		qp.RemoteQPN = &remote
	}
	if row.Ends != nil {
		qp.LocalAddr, qp.PeerAddr = row.Ends.Local, row.Ends.Peer
	}
	return qp
}
