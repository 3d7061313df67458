package rdmatest

import (
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"slices"
	"sync"

	"github.com/rdmanl/rdmanl/internal/opened"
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
// it has called [runtime.LockOSThread] and the device is not one of a pair.
//
// For every kind but QPs, Hold fails if anything but another Hold makes objects of
// that kind on the device meanwhile. For sparse IDs, hold more and release some.
func (d *Device) Hold(tb TB, kind Kind, n int) *Held {
	tb.Helper()
	d.checkMade(tb)
	held := new(Held)
	closeAtEnd(tb, held.Close)
	if err := d.Do(func() error { return d.hold(held, kind, n) }); err != nil {
		skipOrCheck(tb, fmt.Errorf("hold %d %s on %s: %w", n, kind, d.Name, err))
	}
	d.leaks.adoptHeld(held)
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
	// Only a QP knows the number that it is listed under. The others are found by
	// listing the objects before and after.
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
		return func() (io.Closer, error) { return d.openHere() }, nil
	case CMIDs:
		cm, err := openCM(d.rdma)
		if err != nil {
			return nil, err
		}
		h.owner = cm.file
		return func() (io.Closer, error) { return cm.bind(d.Addr) }, nil
	case PDs, CQs, QPs, MRs, SRQs:
	default:
		return nil, errors.New("there is no such kind")
	}

	c, err := d.openHere()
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
	if kind == QPs {
		return nil, nil
	}
	objects, err := d.list(kind)
	var ids []uint32
	for _, o := range objects {
		if !o.foreign {
			ids = append(ids, o.id)
		}
	}
	slices.Sort(ids)
	return ids, err
}

// count adds what is still held to the totals.
func (h *Held) count(total *opened.Counts, cmIDs *int) {
	h.mu.Lock()
	defer h.mu.Unlock()
	total.Add(h.owner)
	for _, object := range h.objects {
		switch object.(type) {
		case *verbs.Context:
			total.Add(object)
		case cmID:
			*cmIDs++
		}
	}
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
