package verbs

// A PD is a protection domain. A QP can use only the regions, windows and address
// handles of the PD that it belongs to.
type PD struct{ object }

// AllocPD makes a protection domain.
func (c *Context) AllocPD() (*PD, error) {
	pd := new(PD)
	return create(&orZero(c).object, "PD", pd, func() error {
		return c.command(cmdAllocPD, buffers{in: make([]byte, 8), out: bytesOf(&pd.handle)})
	})
}

// Close frees the domain, whose objects must be closed first.
func (pd *PD) Close() error { return closeResource(orZero(pd)) }

func (pd *PD) destroy() error { return pd.destroyNoReply(cmdDeallocPD) }

// checkOwns checks that an object which the caller passed as an argument is open
// and belongs to pd. domain points to the object's pd field. It is a pointer
// because the field must not be read until the object is known to be of this
// Context: the caller holds no other Context's lock.
func (pd *PD) checkOwns(o *object, domain **PD) error {
	if err := o.checkUsable(pd.ctx); err != nil {
		return err
	}
	if *domain != pd {
		return invalid("the %s belongs to another PD", o.kind)
	}
	return nil
}
