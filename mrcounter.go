package rdmanl

// MRCounters holds the counters of one memory region.
type MRCounters struct {
	// ID is the [MR.ID].
	ID uint32
	// Counters is nil unless the driver counts for this MR, as mlx5 does for
	// those with on-demand paging.
	Counters []Counter
}

// MRCounterReq selects the MRs of a device, or one of them.
type MRCounterReq struct {
	// DevIndex selects the device.
	DevIndex uint32
	// MRN is the [MR.ID] for a single get. Lists ignore it.
	MRN uint32
	// DriverDetails has no effect: no MR is private to a driver.
	DriverDetails bool
}

var mrCounters = kind[MRCounters]{
	layout: layout{noun: "MR counter", cmd: cmdStatGet, statRes: attrResMR, table: attrResMR, entry: attrResMREntry, id: attrResMRN},
	decode: decodeMRCounters,
}

// MRCounters returns the whole list of a device's MRs, by ID, with any counters
// that they have. It needs no privilege.
func (c *Conn) MRCounters(req MRCounterReq) ([]MRCounters, error) {
	return mrCounters.list(c, selector{dev: req.DevIndex})
}

// MRCounter returns the counters of one MR. It needs no privilege.
func (c *Conn) MRCounter(req MRCounterReq) (MRCounters, error) {
	return mrCounters.get(c, selector{dev: req.DevIndex, id: req.MRN})
}

func decodeMRCounters(d *decoder, b []byte) (v MRCounters) {
	for w := d.walk(b); w.next(); {
		switch w.typ() {
		case attrResMRN:
			v.ID = w.u32()
		case attrStatHWCounters:
			v.Counters = entries(w, attrStatHWCounterEntry, decodeCounter)
		}
	}
	return v
}
