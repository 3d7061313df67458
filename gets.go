package rdmanl

import (
	"cmp"
	"encoding/binary"
	"syscall"

	"github.com/rdmanl/rdmanl/internal/nlsock"
	"github.com/rdmanl/rdmanl/internal/wholelist"
)

// Get implements wholelist.Source. A get of a QP, CM ID or QP counter must name the
// object's port, which is not known. So unless the list is for one port, the
// device's ports are tried in turn. For other kinds no port is sent, and the loop
// runs once.
func (s *listSource) Get(ids []uint32, answers []wholelist.Presence) error {
	pending := make([]int, len(ids))
	for i := range pending {
		pending[i] = i
	}
	for port := max(s.selector.port, 1); ; port++ {
		elsewhere, err := s.getFromPort(port, pending, ids, answers)
		if err != nil || len(elsewhere) == 0 {
			return err
		}
		if s.lastPort == 0 {
			device, err := readBare(s.conn, deviceRequest(s.selector.dev), decodeDevice)
			if err != nil {
				return err
			}
			s.lastPort = device.Ports
		}
		if port >= s.lastPort {
			return nil // The rest are on no port. They stay Present, for a dump to describe.
		}
		pending = elsewhere
	}
}

// getFromPort asks one port for ids[i], for each i in pending. It returns the indexes
// of the objects that exist but are not on this port, if other ports are to be tried.
func (s *listSource) getFromPort(port uint32, pending []int, ids []uint32, answers []wholelist.Presence) (elsewhere []int, err error) {
	get := s.getRequest(selector{dev: s.selector.dev, port: port})
	// The gets differ only in the ID, so one request is built and its ID overwritten.
	idAttr := new(decoder).require(get.attrs, s.id)
	d := newDecoder()
	defer d.release()
	err = s.conn.pool.Run(s.conn.ctx, &nlsock.Batch{
		Type: get.cmd.messageType(),
		Len:  len(pending),
		Attrs: func(n int) []byte {
			binary.NativeEndian.PutUint32(idAttr.value(), ids[pending[n]])
			return get.attrs
		},
		Take: func(n int, reply []byte, errno syscall.Errno) error {
			i := pending[n]
			if errno == 0 && s.meansOtherPort(d, reply) {
				errno = syscall.EAGAIN
			}
			if errno == 0 {
				answers[i] = s.takeReply(d, ids[i], reply)
				return d.err
			}
			answers[i] = s.presenceAfter(errno)
			if errno == syscall.EAGAIN && s.perPort && s.selector.port == 0 {
				elsewhere = append(elsewhere, i)
			}
			return nil
		},
	})
	return elsewhere, err
}

// presenceAfter says what an errno from res_get_common_doit shows about the object.
// EAGAIN means that it is on another port or on none, so a list for one port leaves it
// out. EMSGSIZE means that it is too large for a single reply.
func (s *listSource) presenceAfter(errno syscall.Errno) wholelist.Presence {
	switch {
	case errno == syscall.ENOENT, errno == syscall.EAGAIN && s.selector.port != 0:
		return wholelist.Absent
	case errno == syscall.EAGAIN, errno == syscall.EMSGSIZE:
		return wholelist.Present
	}
	// The driver failed, or the device has gone. The next pass will say which.
	return wholelist.Unknown
}

// takeReply puts the object that a get returned into the list, if it is certain that a
// dump would show that object, and under the same ID.
func (s *listSource) takeReply(d *decoder, id uint32, reply []byte) wholelist.Presence {
	key, certain := s.key(d, reply)
	if key != id || !certain || s.isQP() && !s.selector.details && mayBeHidden(d, reply) || d.err != nil {
		return wholelist.Unknown
	}
	if !s.take(d, key, reply) {
		d.err = cmp.Or(d.err, errStopped)
	}
	return wholelist.Listed
}

// mayBeHidden reports whether a QP may be one that a get describes and a dump leaves
// out. In kernels that hide QPs, rdma_restrack_add marks as hidden those whose type is
// IB_QPT_DRIVER or above. The kernel sends only the low byte of the type, so the types
// above IB_QPT_DRIVER that drivers use look like SMI and GSI.
func mayBeHidden(d *decoder, reply []byte) bool {
	for w := d.walk(reply); w.seek(attrResType); {
		if typ := QPType(w.u8()); typ == QPTypeDriver || typ == QPTypeSMI || typ == QPTypeGSI {
			return true
		}
	}
	return false
}
