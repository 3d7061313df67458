package verbs

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/opened"
)

// A Context is an open rxe device, and owns every object made from it.
type Context struct {
	object
	device uint32 // the device's index
	fd     int
	limits DeviceAttr
	events events
	lastID atomic.Uint64

	oldKernel bool // its RC QPs are guarded: see oldkernel.go

	// lock.go says what these two guard, and gives the order of all locks.
	control sync.RWMutex
	mu      sync.RWMutex
	objects map[uint64]resource
	qps     map[uint32]*QP // by QPN
}

// Open opens the named device. An unknown name matches [os.ErrNotExist]; a
// driver other than rxe, or a kernel without RDMA, [errors.ErrUnsupported].
func Open(name string) (*Context, error) {
	return open(fmt.Sprintf("open %q", name), func(conn *rdmanl.Conn) (uint32, error) {
		device, err := conn.DeviceByName(name)
		return device.Index, err
	})
}

// OpenIndex is like [Open], but takes [rdmanl.Device.Index], which a rename
// does not change.
func OpenIndex(index uint32) (*Context, error) {
	return open(fmt.Sprintf("open device %d", index), func(*rdmanl.Conn) (uint32, error) { return index, nil })
}

func open(op string, find func(*rdmanl.Conn) (uint32, error)) (*Context, error) {
	conn, err := rdmanl.Open(nil)
	if err != nil {
		return nil, wrap(op, err)
	}
	defer conn.Close()
	index, err := find(conn)
	if err != nil {
		return nil, wrap(op, err)
	}
	node, err := conn.Chardev(rdmanl.ChardevReq{DevIndex: &index, ChardevType: "uverbs"})
	if err != nil {
		return nil, wrap(op, err)
	}
	if node.DriverID != driverRXE {
		return nil, wrap(op, &kindError{"not a soft-RoCE (rxe) device", errors.ErrUnsupported})
	}
	fd, err := openNode("/dev/infiniband/"+node.Name, node.Dev)
	if err != nil {
		return nil, wrap(op, err)
	}

	c := &Context{device: index, fd: fd, oldKernel: isOldKernel(kernelRelease()), objects: map[uint64]resource{}, qps: map[uint32]*QP{}}
	c.object = object{ctx: c, kind: "context"}
	if err := c.start(); err != nil {
		closeFD(fd)
		return nil, wrap(op, err)
	}
	opened.Add(c, index, c.count)
	return c, nil
}

func (c *Context) start() (err error) {
	// Use the ioctl method, because Linux 7.3 refuses the older GET_CONTEXT command
	// when it comes through methodInvokeWrite.
	if err := new(ioctlCall).run(c.fd, methodGetContext); err != nil {
		return err
	}
	if c.limits, err = c.queryDevice(); err != nil {
		return err
	}
	return c.openEvents()
}

// Close frees the context and every object made from it, and ends the calls
// that wait on them with [os.ErrClosed].
func (c *Context) Close() error {
	c = orZero(c)
	defer c.events.readers.Wait()
	return c.withSoleControl("close context", func() error {
		// End the other calls first. They would otherwise see their requests fail for want of a
		// region, and report that in place of os.ErrClosed.
		c.withWriteLock(func() {
			for _, r := range c.objects {
				r.base().closed = true
			}
			c.closed = true
		})
		// Closing the file makes the kernel free every object, but two kinds cannot wait
		// for that. Windows go first, because older kernels would free a QP while a
		// window is still bound through it. Regions go next, because a forked child keeps
		// the file open until it calls exec, and the kernel must not be able to write to
		// their memory once Close has returned.
		err := errors.Join(removeAll[*MW](c), removeAll[*MR](c))
		left := c.objects
		c.withWriteLock(func() { c.objects, c.qps = nil, nil })
		for _, r := range left {
			r.release()
		}
		c.events.close()
		closeFD(c.fd)
		opened.Remove(c)
		return err
	})
}

// count adds the context and its objects to total.
func (c *Context) count(total *opened.Counts) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	total.Contexts++
	for _, r := range c.objects {
		switch r.(type) {
		case *PD:
			total.PDs++
		case *CQ:
			total.CQs++
		case *QP:
			total.QPs++
		case *MR:
			total.MRs++
		case *SRQ:
			total.SRQs++
		}
	}
}

// removeAll closes the objects of one kind. The caller holds c.control.
func removeAll[R resource](c *Context) error {
	var errs []error
	for _, r := range c.objects {
		if _, ok := r.(R); ok {
			errs = append(errs, c.remove(r))
		}
	}
	return errors.Join(errs...)
}
