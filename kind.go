package rdmanl

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"os"
	"syscall"

	"github.com/rdmanl/rdmanl/internal/nlsock"
)

// A kind describes objects that the kernel lists and fetches by ID.
type kind[T any] struct {
	layout
	// decode reads a dump's entry, or a single reply, which has the same
	// attributes at its top level.
	decode func(*decoder, []byte) T
}

// A layout is how a kind of object appears on the wire.
type layout struct {
	noun string
	cmd  command
	// statRes, unless 0, selects the kind among those of cmdStatGet.
	statRes attr
	// table and entry are the nests of a dump.
	table, entry attr
	id           attr
	// required, unless 0, is the attribute that a single reply must have. It is
	// for objects that come without their ID.
	required attr
	// perPort objects can be filtered by port, and need one to be fetched.
	perPort bool
	// unbounded entries hold a list of QPs, so that one can fill a message.
	unbounded bool
	explain   explainer
}

// A selector is what the request types of all kinds have in common.
type selector struct {
	dev, port, id uint32
	details       bool
}

// isQP reports whether the objects are QPs, which have two special cases. The
// kernel files SMI and GSI QPs under other IDs than their numbers. And it hides
// a driver's private QPs from a dump, though they take positions in it.
func (l *layout) isQP() bool { return l.id == attrResLQPN }

// isDevice reports whether the objects are devices, which come one to a message
// and in no table.
func (l *layout) isDevice() bool { return l.cmd == cmdGet }

func (l *layout) request(op string, a attrs) *request {
	if l.statRes != 0 {
		a = a.u32(attrStatRes, uint32(l.statRes))
	}
	return &request{op: op, cmd: l.cmd, attrs: a, explain: l.explain}
}

// listRequest appends to a, which names the device and any port.
func (l *layout) listRequest(a attrs, details bool) *request {
	// Counters have no driver details, and older kernels refuse to be asked.
	return l.request("list "+l.noun+"s of", a.option(attrDriverDetails, details && l.statRes == 0))
}

func (l *layout) getRequest(s selector) *request {
	a := onDevice(s.dev)
	if l.perPort {
		a = a.u32(attrPortIndex, s.port)
	}
	return l.request("", a.u32(l.id, s.id))
}

// key returns the ID that the kernel files an entry under, and whether that is
// certain.
func (l *layout) key(d *decoder, entry []byte) (key uint32, certain bool) {
	w := d.require(entry, l.id)
	if l.isQP() {
		return qpKey(w)
	}
	return w.u32(), true
}

// entriesOf yields the entries of one message of a dump.
func (l *layout) entriesOf(d *decoder, message []byte) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		if l.isDevice() {
			yield(message)
			return
		}
		table := d.require(message, l.table)
		for w := table.nested(); w.next(); {
			if w.typ() == l.entry && !yield(w.value()) {
				return
			}
		}
		for table.next() { // Walk on, to notice a damaged attribute after the table.
		}
	}
}

// get fetches one object.
func (k *kind[T]) get(c *Conn, s selector) (T, error) {
	var v T
	err := k.lookUp(s, func(s selector) (err error) {
		v, err = readBare(c, k.getRequest(s), k.decodeReply)
		return err
	})
	if k.unbounded && errors.Is(err, syscall.EMSGSIZE) {
		return k.search(c, s)
	}
	if err != nil {
		return v, k.diagnoseGet(c, s, err)
	}
	return v, nil
}

// decodeReply refuses a reply that holds no object.
func (k *kind[T]) decodeReply(d *decoder, b []byte) T {
	if k.meansOtherPort(d, b) {
		d.err = &nlsock.KernelError{Errno: syscall.EAGAIN}
	}
	d.require(b, cmp.Or(k.required, k.id))
	return k.decode(d, b)
}

// meansOtherPort reports whether a single reply is an old kernel's way of saying EAGAIN.
// For a CM ID on another port or on none, fill_res_cm_id_entry used to succeed, with a
// reply that names only the device. Linux 6.2 fixed that, as did some stable kernels.
func (l *layout) meansOtherPort(d *decoder, reply []byte) bool {
	w := d.walk(reply)
	return l.cmd == cmdResCMIDGet && w.seek(attrDevName) && !w.next() && d.err == nil
}

// search looks in the list for an object that is too large for a single reply.
// A dump's messages are eight times larger.
func (k *kind[T]) search(c *Conn, s selector) (v T, err error) {
	found := false
	err = k.scan(c, s, func(d *decoder, key uint32, entry []byte) bool {
		if found = key == s.id; found {
			v = k.decode(d, entry)
		}
		return !found
	})
	if err == nil && !found {
		err = k.diagnoseGet(c, s, &nlsock.KernelError{Errno: syscall.ENOENT})
	}
	if err != nil {
		var zero T
		return zero, err
	}
	return v, nil
}

// lookUp calls try with an object's ID. If there is no such QP, it tries again
// with the port in the top byte, which is how rdma_restrack_add files SMI and GSI
// QPs. The number alone does not show which form is right: iWARP's QP 1 is an
// ordinary one, and mlx4 has GSI QPs with other numbers.
func (l *layout) lookUp(s selector, try func(selector) error) error {
	err := try(s)
	if l.isQP() && s.id>>qpnBits == 0 && errors.Is(err, syscall.ENOENT) {
		s.id |= s.port << qpnBits
		err = try(s)
	}
	return err
}

func (l *layout) diagnoseGet(c *Conn, s selector, err error) error {
	r := l.getRequest(s)
	r.op = fmt.Sprintf("get %s %d of", l.noun, s.id)
	r.explain = func(c *Conn, refusal *nlsock.KernelError) cause {
		if l.isQP() && refusal.Errno == syscall.EAGAIN && c.listsSpecialWithoutPort(s) {
			return because(errOldKernel, "this kernel is too old to fetch QP 0 or 1 (the device's list shows them)")
		}
		if why := l.absent(refusal); why.kind != nil || l.explain == nil {
			return why
		}
		return l.explain(c, refusal)
	}
	err = c.diagnose(r, err)
	// Lists and gets share a request type, and a list takes port 0 to mean every port.
	// So a caller who passes 0 here has left the port out, and "no such port" would
	// mislead.
	var failure *Error
	if l.perPort && s.port == 0 && errors.As(err, &failure) && errors.Is(failure, os.ErrNotExist) && failure.cause != noDevice {
		failure.cause = because(os.ErrNotExist, "fetching one %s needs its port (set PortIndex; the list shows it)", l.noun)
	}
	return err
}

// absent explains the two ways in which a single get finds nothing.
func (l *layout) absent(err error) cause {
	switch {
	case errors.Is(err, syscall.ENOENT):
		return because(os.ErrNotExist, "no such %s", l.noun)
	case errors.Is(err, syscall.EAGAIN):
		return because(os.ErrNotExist, "the %s is on another port, or on none yet (the list shows it)", l.noun)
	}
	return cause{}
}
