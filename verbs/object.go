package verbs

import (
	"errors"
	"strings"
)

// An object is what every kernel object of a Context has in common. The
// Context is one too.
type object struct {
	ctx    *Context
	kind   string
	id     uint64 // identifies it in events; unlike a handle, it is never reused
	handle uint32
	closed bool // guarded by ctx.mu
}

func (o *object) base() *object { return o }
func (o *object) release()      {}

// orZero returns p, or a zero object if p is nil. Exported methods pass their
// receiver through it.
func orZero[T any](p *T) *T {
	if p == nil {
		return new(T)
	}
	return p
}

// A resource is an object that a Context owns: a PD, MR, MW, CQ, QP, SRQ or AH.
type resource interface {
	base() *object
	// destroy asks the kernel to destroy it. The caller holds Context.control.
	destroy() error
	// release frees what this process holds for it, once no other call can use it.
	release()
}

// checkUsable checks that an object which the caller passed as an argument
// belongs to c and is open.
func (o *object) checkUsable(c *Context) error {
	if o.ctx == nil {
		return invalid("an argument is a zero value")
	}
	if o.ctx != c {
		return invalid("objects of different contexts cannot be used together")
	}
	if o.closed {
		return closed(o.kind)
	}
	return nil
}

// create makes r, a child of parent. f runs the command and sets r's handle.
func create[R resource](parent *object, kind string, r R, f func() error) (R, error) {
	err := parent.withControl("create "+kind, func() error { return parent.ctx.add(kind, r, f) })
	if err != nil {
		var none R
		return none, err
	}
	return r, nil
}

// add is create for a caller that holds c.control.
func (c *Context) add(kind string, r resource, f func() error) error {
	id := c.lastID.Add(1)
	*r.base() = object{ctx: c, kind: kind, id: id}
	if err := f(); err != nil {
		r.release()
		return err
	}
	c.withWriteLock(func() {
		c.objects[id] = r
		if qp, ok := r.(*QP); ok {
			c.qps[qp.qpn] = qp
		}
	})
	return nil
}

func closeResource(r resource) error {
	o := r.base()
	return o.withSoleControl(strings.TrimSpace("close "+o.kind), func() error { return o.ctx.remove(r) })
}

// remove is closeResource for a caller that holds c.control.
func (c *Context) remove(r resource) error {
	if err := r.destroy(); !isDestroyed(err) {
		return err
	}
	o := r.base()
	c.withWriteLock(func() {
		o.closed = true
		delete(c.objects, o.id)
		c.events.update(func() { c.events.queue.forget(o.id) })
		if qp, ok := r.(*QP); ok {
			delete(c.qps, qp.qpn)
		}
	})
	r.release()
	return nil
}

// isDestroyed reports whether the object is gone after a destroy command returned
// err. If the device has been removed, the kernel has destroyed the object already.
func isDestroyed(err error) bool { return err == nil || errors.Is(err, ErrDeviceRemoved) }

// destroyQueue destroys a CQ or an SRQ. That takes little time, so it is done under
// Context.mu, and no call can find the queue open in this process but gone in the
// kernel.
func (o *object) destroyQueue(cmd command) (err error) {
	o.ctx.withWriteLock(func() {
		err = o.destroyWithEvents(cmd)
		o.closed = isDestroyed(err)
	})
	return err
}

// destroyNoReply runs a command that takes a handle and has no reply.
func (o *object) destroyNoReply(cmd command) error {
	return o.ctx.command(cmd, buffers{in: bytesOf(&o.handle)})
}

// destroyWithEvents runs a command that replies with counts of events.
func (o *object) destroyWithEvents(cmd command) error {
	var counts [2]uint32
	return o.ctx.command(cmd, buffers{in: bytesOf(&handleCmd{handle: o.handle}), out: bytesOf(&counts)})
}
