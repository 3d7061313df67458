package inventory

import (
	"slices"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/inventory/internal/locate"
	"github.com/rdmanl/rdmanl/inventory/internal/owners"
)

// Netlink lists a sequence number for every QP, whatever its driver's query_qp has put
// there. This file says what the number is worth.

// A psnSource says where a device's sequence numbers come from.
type psnSource uint8

const (
	// psnsUnconfirmed is for a driver that is not known, and for those that pass on what their
	// firmware says: bnxt_re, efa, erdma, hns, ionic, qedr and others.
	psnsUnconfirmed psnSource = iota
	// psnsLive are the numbers that the transport itself works with.
	psnsLive
	// psnsNone have nothing to do with traffic.
	psnsNone
)

// psnSources is by the kernel's number for a driver.
var psnSources = map[uint32]psnSource{
	1:  psnsLive, // RDMA_DRIVER_MLX5: next_send_psn and next_rcv_psn of the QP's context
	2:  psnsLive, // RDMA_DRIVER_MLX4: likewise
	9:  psnsNone, // RDMA_DRIVER_IRDMA: those that the QP was given
	14: psnsLive, // RDMA_DRIVER_RXE
	15: psnsLive, // RDMA_DRIVER_HFI1: those of rdmavt
	16: psnsLive, // RDMA_DRIVER_QIB: likewise
}

// psnSourceOf finds the source for a device that has those QPs. It asks netlink, which knows
// the driver from memory and the device by index.
func (h *Host) psnSourceOf(d locate.Device, qps []owners.QP) (psnSource, error) {
	// These have no sequence numbers. siw and erdma do not even clear the fields, so netlink
	// shows what lay on the kernel's stack, which can change.
	if d.Protocol == "iw" || d.Protocol == "usnic" {
		return psnsNone, nil
	}
	if !h.mayAskDriver(qps) {
		return psnsUnconfirmed, nil
	}
	node, err := d.Sockets.Conn.Chardev(rdmanl.ChardevReq{DevIndex: &d.Index, ChardevType: string(NodeUverbs)})
	return psnSources[node.DriverID], unlessUnsupported(err)
}

// mayAskDriver reports whether the driver of a device with those QPs matters, and ib_uverbs is
// loaded. Only the query for the uverbs node names the driver, and that query would load the module.
func (h *Host) mayAskDriver(qps []owners.QP) bool {
	if slices.ContainsFunc(qps, func(qp owners.QP) bool { return qp.Owner.Module == "" }) {
		return true // A process made its QP through that node.
	}
	if !h.withSysfs || !slices.ContainsFunc(qps, func(qp owners.QP) bool { return qp.Type == rdmanl.QPTypeRC }) {
		return false
	}
	loaded, _ := h.locator.AnySysfs().HasUverbs() // Without an answer, the numbers stay unconfirmed.
	return loaded
}

// setPSNs sets those numbers that mean something for the QP's type.
func (qp *QP) setPSNs(source psnSource, send, recv uint32) {
	if source == psnsNone {
		return
	}
	switch qp.Type {
	case rdmanl.QPTypeRC, rdmanl.QPTypeUC:
		// The target of a read or a write advances its RecvPSN too.
		qp.SendPSN, qp.RecvPSN, qp.LivePSNs = &send, &recv, source == psnsLive
	case rdmanl.QPTypeXRCInitiator:
		qp.SendPSN, qp.LivePSNs = &send, source == psnsLive // It only sends.
	case rdmanl.QPTypeUD, rdmanl.QPTypeSMI, rdmanl.QPTypeGSI, rdmanl.QPTypeDriver:
		// What they receive leaves no trace. The driver's types are EFA's SRD and mlx5's DC,
		// whose target always shows 0, and the state RESET.
		qp.SendPSN = &send
	}
}
