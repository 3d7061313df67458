package rdmatest

import (
	"errors"
	"fmt"
	"io"
	"iter"
	"os"
	"runtime"
	"slices"
	"sync"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/verbs"
)

// A Kind is a kind of object that rdmanl lists.
type Kind string

// The kinds that [Device.Hold] makes, and the other objects that it creates for
// them.
const (
	Contexts Kind = "contexts" // two descriptors each; RLIMIT_NOFILE is raised to fit
	PDs      Kind = "PDs"      // and a context
	CQs      Kind = "CQs"      // and a context
	QPs      Kind = "QPs"      // RC, in the reset state and so on no port; and a context, a PD and a CQ
	MRs      Kind = "MRs"      // of 64 bytes; and a context and a PD
	SRQs     Kind = "SRQs"     // and a context and a PD
	CMIDs    Kind = "CM IDs"   // each bound to a port of Addr, so some 28,000 at most; needs rdma_ucm
)

// Held is a set of objects that exist until they are released or the test ends.
// Its methods can be called from any goroutine.
type Held struct {
	// IDs has each object's number as rdmanl lists it: QP.QPN, or the ID field of
	// the other kinds. They are in the order made, which is ascending until the
	// kernel's numbers wrap. IDs is nil for contexts and SRQs before Linux 5.13,
	// which cannot list them.
	IDs []uint32

	mu      sync.Mutex
	objects []io.Closer // nil once released
	owner   io.Closer   // closing it frees all the objects; nil for contexts
}

// Hold makes n objects of one kind. They are as small as possible and map no
// memory, so 100,000 QPs are possible. One thread owns them all: the caller's, if
// it has called [runtime.LockOSThread].
//
// For every kind but QPs, Hold finds the IDs by listing the objects before and
// after. So nothing else may make objects of that kind on the device meanwhile,
// except another Hold. For sparse IDs, hold more and release some.
func (d *Device) Hold(tb TB, kind Kind, n int) *Held {
	tb.Helper()
	held := new(Held)
	closeAtEnd(tb, held.Close)
	if err := d.hold(held, kind, n); err != nil {
		err = fmt.Errorf("hold %d %s on %s: %w", n, kind, d.Name, err)
		skipIfUnavailable(tb, d.Driver, err)
		check(tb, err)
	}
	return held
}

func (d *Device) hold(h *Held, kind Kind, n int) error {
	if n < 0 {
		return errors.New("the count is negative")
	}
	d.holdMu.Lock()
	defer d.holdMu.Unlock()
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()

	makeOne, err := d.constructor(h, kind, n)
	if err != nil {
		return err
	}
	before, err := d.ids(kind)
	cannotList := errors.Is(err, errors.ErrUnsupported)
	if err != nil && !cannotList {
		return err
	}
	for range n {
		object, err := makeOne()
		if err != nil {
			return fmt.Errorf("after %d: %w", len(h.objects), err)
		}
		h.objects = append(h.objects, object)
		if qp, ok := object.(*verbs.QP); ok {
			h.IDs = append(h.IDs, qp.QPN())
		}
	}
	if kind == QPs || cannotList {
		return nil
	}
	after, err := d.ids(kind)
	if err != nil {
		return err
	}
	h.IDs = slices.DeleteFunc(after, func(id uint32) bool {
		_, old := slices.BinarySearch(before, id)
		return old
	})
	if len(h.IDs) != n {
		return fmt.Errorf("the kernel lists %d new ones, so their IDs are unknown: is something else making or destroying them?", len(h.IDs))
	}
	return nil
}

// constructor creates what the objects depend on, such as a context and a PD, and
// returns a function that makes one object.
func (d *Device) constructor(h *Held, kind Kind, n int) (func() (io.Closer, error), error) {
	switch kind {
	case Contexts:
		raiseFileLimit(2 * n)
		return func() (io.Closer, error) { return verbs.OpenIndex(d.Index) }, nil
	case CMIDs:
		cm, err := openCM(d.set.rdma)
		if err != nil {
			return nil, err
		}
		h.owner = cm.file
		return func() (io.Closer, error) { return cm.bind(d.Addr) }, nil
	case PDs, CQs, QPs, MRs, SRQs:
	default:
		return nil, errors.New("there is no such kind")
	}

	c, err := verbs.OpenIndex(d.Index)
	if err != nil {
		return nil, err
	}
	h.owner = c
	switch kind {
	case PDs:
		return func() (io.Closer, error) { return c.AllocPD() }, nil
	case CQs:
		return func() (io.Closer, error) { return c.CreateCQ(1) }, nil
	}

	pd, err := c.AllocPD()
	if err != nil {
		return nil, err
	}
	switch kind {
	case MRs:
		buf := make([]byte, 64)
		return func() (io.Closer, error) { return pd.RegisterMR(buf, verbs.AccessLocalWrite) }, nil
	case SRQs:
		return func() (io.Closer, error) { return pd.CreateSRQ(verbs.SRQAttr{MaxRecv: 1}) }, nil
	}

	cq, err := c.CreateCQ(1)
	config := verbs.QPConfig{SendCQ: cq, RecvCQ: cq, MaxSend: 1, MaxRecv: 1}
	return func() (io.Closer, error) { return pd.CreateQP(config) }, err
}

// ids lists the IDs of a kind in ascending order. QPs need no list.
func (d *Device) ids(kind Kind) ([]uint32, error) {
	conn, i := d.set.rdma, d.Index
	switch kind {
	case Contexts:
		return sortedIDs(conn.ContextsSeq(rdmanl.ContextReq{DevIndex: i}), func(c rdmanl.Context) uint32 { return c.ID })
	case PDs:
		return sortedIDs(conn.PDsSeq(rdmanl.PDReq{DevIndex: i}), func(pd rdmanl.PD) uint32 { return pd.ID })
	case CQs:
		return sortedIDs(conn.CQsSeq(rdmanl.CQReq{DevIndex: i}), func(cq rdmanl.CQ) uint32 { return cq.ID })
	case MRs:
		return sortedIDs(conn.MRsSeq(rdmanl.MRReq{DevIndex: i}), func(mr rdmanl.MR) uint32 { return mr.ID })
	case SRQs:
		return sortedIDs(conn.SRQsSeq(rdmanl.SRQReq{DevIndex: i}), func(srq rdmanl.SRQ) uint32 { return srq.ID })
	case CMIDs:
		return sortedIDs(conn.CMIDsSeq(rdmanl.CMIDReq{DevIndex: i}), func(id rdmanl.CMID) uint32 { return id.ID })
	}
	return nil, nil
}

func sortedIDs[T any](objects iter.Seq2[T, error], id func(T) uint32) ([]uint32, error) {
	var ids []uint32
	for object, err := range objects {
		if err != nil {
			return nil, err
		}
		ids = append(ids, id(object))
	}
	slices.Sort(ids)
	return ids, nil
}

// Release destroys the object whose number is IDs[i]. If it is gone already, the
// error matches [os.ErrClosed].
func (h *Held) Release(i int) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	if i < 0 || i >= len(h.objects) {
		return fmt.Errorf("rdmatest: release object %d of %d: %w", i, len(h.objects), os.ErrInvalid)
	}
	object := h.objects[i]
	if object == nil {
		return fmt.Errorf("rdmatest: release object %d: %w", i, os.ErrClosed)
	}
	h.objects[i] = nil
	return object.Close()
}

// Close destroys whatever is left of what Hold made. A second call does nothing.
func (h *Held) Close() error {
	h.mu.Lock()
	defer h.mu.Unlock()
	left := h.objects
	if h.owner != nil {
		left = []io.Closer{h.owner}
	}
	var errs []error
	for _, object := range left {
		if object != nil {
			errs = append(errs, object.Close())
		}
	}
	clear(h.objects)
	h.owner = nil
	return errors.Join(errs...)
}
