package verbs

// A PD is a protection domain. A QP can use only the regions, windows and
// address handles of its own.
type PD struct{ object }

// AllocPD makes a protection domain.
func (c *Context) AllocPD() (*PD, error) {
	pd := new(PD)
	return create(&c.object, "PD", pd, func() error {
		return c.command(cmdAllocPD, buffers{in: make([]byte, 8), out: bytesOf(&pd.handle)})
	})
}

// Close frees the domain, whose objects must be closed first.
func (pd *PD) Close() error { return closeResource(pd) }

func (pd *PD) destroy() error { return pd.destroyNoReply(cmdDeallocPD) }

// checkOwns checks an object that a caller passed, given where it keeps its domain.
func (pd *PD) checkOwns(o *object, domain **PD) error {
	// Until the object is known to be of this context, no lock guards its fields.
	if err := o.checkUsable(pd.ctx); err != nil {
		return err
	}
	if *domain != pd {
		return invalid("the %s belongs to another PD", o.kind)
	}
	return nil
}
