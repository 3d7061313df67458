package rdmanl

import (
	"cmp"
	"errors"
	"fmt"
	"syscall"

	"github.com/rdmanl/rdmanl/internal/wholelist"
)

// An entryFunc takes an entry that a scan has not reported before, and the ID
// that the kernel files it under. It returns false to end the scan.
type entryFunc func(d *decoder, key uint32, entry []byte) bool

// errStopped ends a dump when an entryFunc returns false.
var errStopped = errors.New("stopped")

// scan gives f every object that lives through the call exactly once, or says
// why it could not. Package wholelist explains how.
func (l *layout) scan(c *Conn, s selector, f entryFunc) error {
	src := &listSource{layout: l, conn: c, selector: s, take: f}
	if l.isDevice() {
		src.request = &request{op: "list devices", cmd: cmdGet}
	} else {
		// The port is not sent. Entries that the kernel filtered out would still
		// take positions, and could cause skips that we cannot see.
		src.request = l.listRequest(onDevice(s.dev), s.details)
	}
	err := src.checkPort()
	if err == nil {
		err = wholelist.Scan(src, wholelist.Traits{OnePerMessage: l.isDevice(), Unbounded: l.unbounded, Hidden: l.isQP()})
	}
	if err == nil || errors.Is(err, errStopped) {
		return nil
	}
	var incomplete *wholelist.IncompleteError
	if errors.As(err, &incomplete) {
		return &Error{Op: src.request.describe(), cause: because(ErrIncomplete,
			"%ss came and went too fast to be sure of the list after %d passes (try again)", l.noun, incomplete.Passes)}
	}
	return l.diagnoseDump(c, src.request, err)
}

// A listSource is the wholelist.Source for one kind of object on one device.
type listSource struct {
	*layout
	conn     *Conn
	selector selector
	request  *request
	take     entryFunc
	// kernelFilters is set once request names the selector's port.
	kernelFilters bool
	// refused is the error of a pass that was made again because the device may have
	// been away. That is done only once.
	refused error
	// lastPort is the device's highest port number. It is 0 until Get needs it.
	lastPort uint32
}

// checkPort refuses to filter by a port that does not exist.
func (s *listSource) checkPort() error {
	dev, port := s.selector.dev, s.selector.port
	if port == 0 {
		return nil
	}
	device, err := readBare(s.conn, deviceRequest(dev), decodeDevice)
	if err != nil || device.hasPort(port) {
		return err
	}
	r := request{op: s.request.op, attrs: onPort(dev, port)}
	return &Error{Op: r.describe(), Errno: syscall.EINVAL, cause: device.noSuchPort()}
}

func (s *listSource) Dump(p *wholelist.Pass) error {
	hasEntries := false
	endMessage := func(room int) bool {
		// If the kernel filters and has found nothing, the port has no QP. That
		// is an empty dump, though it comes with a message.
		return (hasEntries || !s.kernelFilters) && p.EndMessage(room)
	}
	err := s.dump(s.conn, s.request, p.SeamVariant, endMessage, func(d *decoder, entry []byte) {
		hasEntries = true
		key, certain := s.key(d, entry)
		if d.err != nil {
			return
		}
		var isNew bool
		if certain {
			isNew = p.Add(key, len(entry))
		} else {
			isNew = p.AddUnordered(key, len(entry))
		}
		if isNew && s.isOnPort(d, entry) && !s.take(d, key, entry) {
			d.err = cmp.Or(d.err, errStopped)
		}
	})
	if failedInDump(err) && s.isQP() && s.selector.port != 0 && !s.kernelFilters {
		// The QP that the driver cannot query may be on another port. Given the
		// port, fill_res_qp_entry passes over such a QP without querying it. It
		// then acts as a hidden QP, which package wholelist allows for.
		s.request.attrs, s.kernelFilters = s.request.attrs.u32(attrPortIndex, s.selector.port), true
		return wholelist.ErrRestart
	}
	if !hasEntries {
		err = keepRefusal(s.refused, err)
	}
	again, err := s.conn.checkTarget(s.request, err)
	if again && s.refused == nil {
		s.refused = err
		return wholelist.ErrRestart
	}
	return err
}

func (s *listSource) isOnPort(d *decoder, entry []byte) bool {
	if s.selector.port == 0 {
		return true
	}
	w := d.walk(entry)
	return w.seek(attrPortIndex) && w.u32() == s.selector.port
}

// Count counts QPs, the only kind of which some are hidden.
func (s *listSource) Count() (uint64, error) {
	counts, err := readBare(s.conn, ResourcesReq{DevIndex: s.selector.dev, DriverDetails: s.selector.details}.request(), decodeResources)
	for _, count := range counts {
		if count.Name == "qp" {
			return count.Curr, nil
		}
	}
	return 0, cmp.Or(err, errNoQPCount)
}

var errNoQPCount = fmt.Errorf("%w: the count of QPs is missing", ErrMalformed)
