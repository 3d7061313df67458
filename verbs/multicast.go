package verbs

import (
	"errors"
	"net/netip"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/opened"
)

// AttachMulticast makes a UD QP receive the datagrams that are sent to group, an
// IPv4 or IPv6 multicast address, with [MulticastQPN]. Attaching twice is the
// same as once.
func (qp *QP) AttachMulticast(group netip.Addr) error {
	group = normalizeAddr(group)
	return orZero(qp).withSoleControl("attach to "+group.String(), func() error {
		if qp.config.Type != rdmanl.QPTypeUD || !group.IsMulticast() {
			return invalid("multicast needs a UD QP and a multicast address")
		}
		if _, ok := qp.groups[group]; ok {
			return nil
		}
		gids, err := qp.ctx.gids()
		if err != nil {
			return err
		}
		if len(gids) == 0 {
			return errors.New("the port has no address")
		}
		// rxe_mcast_add only adds the group's MAC address to the netdev. The IP layer
		// still drops the packets, unless a socket has joined the group.
		var socket int
		err = opened.WithNetdev(qp.ctx.device, gids[0].Netdev, func(netdev uint32) (err error) {
			socket, err = joinGroup(group, netdev)
			return err
		})
		if err != nil {
			return err
		}
		if err := qp.multicast(cmdAttachMcast, group); err != nil {
			closeFD(socket)
			return err
		}
		if qp.groups == nil {
			qp.groups = map[netip.Addr]int{}
		}
		qp.groups[group] = socket
		return nil
	})
}

// DetachMulticast undoes [QP.AttachMulticast].
func (qp *QP) DetachMulticast(group netip.Addr) error {
	group = normalizeAddr(group)
	return orZero(qp).withSoleControl("detach from "+group.String(), func() error {
		socket, ok := qp.groups[group]
		if !ok {
			return invalid("the QP is not attached to it")
		}
		if err := qp.multicast(cmdDetachMcast, group); err != nil {
			return err
		}
		closeFD(socket)
		delete(qp.groups, group)
		return nil
	})
}

// MulticastQPN is the QP number to give [Batch.To] for a multicast group.
const MulticastQPN = 0xffffff

func (qp *QP) multicast(cmd command, group netip.Addr) error {
	return qp.ctx.command(cmd, buffers{in: bytesOf(&mcastCmd{gid: group.As16(), handle: qp.handle})})
}
