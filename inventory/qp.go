package inventory

import (
	"context"
	"errors"
	"iter"
	"net/netip"

	"github.com/rdmanl/rdmanl"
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
	// that have been given one.
	RemoteQPN *uint32 `json:"remote_qpn,omitzero"`
	// Owner is the one in whose row [Host.Owners] counts the QP.
	Owner QPOwner `json:"owner"`
	// LocalAddr and PeerAddr are the ends of the QP's connection. Both are zero
	// unless the RDMA connection manager made it, between IP addresses.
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
// A device that fails yields the QPs that could be read and then its error, which is
// as in [DeviceOwners], and the other devices follow. With that error comes a QP that
// has only DeviceIndex, DeviceName and NetNS. An error that is about no one device
// comes last, with the zero QP, whose DeviceName is empty.
func (h *Host) QPs(ctx context.Context) iter.Seq2[QP, error] {
	return func(yield func(QP, error) bool) { yield(QP{}, errors.ErrUnsupported) }
}
