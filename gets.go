package rdmanl

import (
	"cmp"
	"encoding/binary"
	"syscall"

	"github.com/rdmanl/rdmanl/internal/nlsock"
	"github.com/rdmanl/rdmanl/internal/wholelist"
)

// Get settles IDs by single gets. For objects that are on ports a get must name
// the right one, so the device's ports are tried in turn.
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
			return nil // What is left has no port, and only a dump can describe it.
		}
		pending = elsewhere
	}
}

// getFromPort asks one port for ids[i], for each i in pending. It returns those of
// pending that another port may have.
func (s *listSource) getFromPort(port uint32, pending []int, ids []uint32, answers []wholelist.Presence) (elsewhere []int, err error) {
	get := s.getRequest(selector{dev: s.selector.dev, port: port})
	id := new(decoder).require(get.attrs, s.id)
	d := newDecoder()
	defer d.release()
	err = s.conn.pool.Run(s.conn.ctx, &nlsock.Batch{
		Type: get.cmd.messageType(),
		Len:  len(pending),
		Attrs: func(n int) []byte {
			binary.NativeEndian.PutUint32(id.value(), ids[pending[n]])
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

// presenceAfter says what a failure of res_get_common_doit shows.
func (s *listSource) presenceAfter(errno syscall.Errno) wholelist.Presence {
	switch {
	case errno == syscall.ENOENT, errno == syscall.EAGAIN && s.selector.port != 0:
		return wholelist.Absent // EAGAIN is for an object on another port, or on none.
	case errno == syscall.EAGAIN, errno == syscall.EMSGSIZE:
		return wholelist.Present
	}
	// The driver failed, or the device has gone. The next pass will say which.
	return wholelist.Unknown
}

// takeReply lists the object of a single get, if a dump would have shown the same.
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
// out. rdma_restrack_add marks those whose type is IB_QPT_DRIVER or above, in the
// kernels that hide any. The type is sent cut to a byte, which makes the higher
// ones that drivers create look like SMI and GSI.
func mayBeHidden(d *decoder, reply []byte) bool {
	for w := d.walk(reply); w.seek(attrResType); {
		if typ := QPType(w.u8()); typ == QPTypeDriver || typ == QPTypeSMI || typ == QPTypeGSI {
			return true
		}
	}
	return false
}
