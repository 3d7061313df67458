package rdmanl

// A ResourceCount is how many objects of one kind a device has.
type ResourceCount struct {
	// Name is the kind: "pd", "cq", "qp", "cm_id", "mr", "ctx", "srq", or one
	// that a later kernel adds. "srq" needs Linux 5.13.
	Name string
	// Curr is the number that exist.
	Curr uint64
	// Max is the device's limit. Zero means none, or not reported, as always
	// before Linux 7.3.
	Max uint64
}

// ResourcesReq is the argument of [Conn.Resources].
type ResourcesReq struct {
	// DevIndex selects the device.
	DevIndex uint32
	// DriverDetails counts the driver's private QPs too. Before Linux 6.12 it
	// has no effect.
	DriverDetails bool
}

// Resources counts a device's objects, kind by kind. It needs no privilege.
func (c *Conn) Resources(req ResourcesReq) ([]ResourceCount, error) {
	// This is not sent as a dump, because the kernel would then ignore the device.
	return read(c, req.request(), decodeResources)
}

func (req ResourcesReq) request() *request {
	return &request{
		op: "count resources of", cmd: cmdResGet,
		attrs: onDevice(req.DevIndex).option(attrDriverDetails, req.DriverDetails),
	}
}

func decodeResources(d *decoder, b []byte) []ResourceCount {
	return entries(d.require(b, attrResSummary), attrResSummaryEntry, decodeResourceCount)
}

func decodeResourceCount(d *decoder, b []byte) (r ResourceCount) {
	for w := d.walk(b); w.next(); {
		switch w.typ() {
		case attrResSummaryEntryName:
			r.Name = w.string()
		case attrResSummaryEntryCurr:
			r.Curr = w.u64()
		case attrResSummaryEntryMax:
			r.Max = w.u64()
		}
	}
	return r
}

// common decodes the attributes that every kind of resource may carry.
func (w *walker) common(pid *uint32, kernName *string, driver *[]Driver) {
	switch w.typ() {
	case attrResPID:
		*pid = w.u32()
	case attrResKernName:
		*kernName = w.string()
	case attrDriver:
		if driver != nil {
			*driver = appendDriver(*driver, w.nested())
		}
	}
}
