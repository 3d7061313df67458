package rdmanl

import (
	"bytes"
	"slices"
)

// A rawKind reads objects in their driver's own format.
type rawKind struct {
	kind[[]byte]
	// usual reads the same objects with their IDs, which raw entries lack.
	usual *layout
}

func (l *layout) raw(cmd command) rawKind {
	raw := *l
	raw.noun, raw.cmd, raw.required, raw.unbounded = "raw "+l.noun, cmd, attrResRaw, false
	raw.explain = driverLacks("raw form of " + l.noun + "s")
	return rawKind{kind[[]byte]{layout: raw, decode: decodeRaw}, l}
}

// maxRawDumps bounds a raw list's attempts.
const maxRawDumps = 4

// checkedList returns a dump that has skipped and repeated nothing. The entries
// cannot show that, so a dump of several messages is made between two lists of IDs.
// If objects were only added at the end of the table, no entry has moved.
func (k *rawKind) checkedList(c *Conn, s selector) (found [][]byte, _ error) {
	a := onDevice(s.dev)
	if k.perPort && s.port != 0 {
		a = a.u32(attrPortIndex, s.port)
	}
	r := k.listRequest(a, s.details)
	var before []uint32
	for n := range maxRawDumps {
		entries, seamless, err := k.plainDump(c, r)
		if found = entries; err != nil || seamless {
			return partial(found, k.diagnoseDump(c, r, err))
		}
		after, err := k.usual.ids(c, s)
		if err != nil {
			return partial(found, err)
		}
		if n > 0 && len(before) <= len(found) && len(found) <= len(after) && slices.Equal(before, after[:len(before)]) {
			return found, nil
		}
		before = after
	}
	return found, &Error{Op: r.describe(), cause: because(ErrIncomplete,
		"%ss came and went during each of %d dumps (try again, or fetch them by ID)", k.usual.noun, maxRawDumps)}
}

// ids returns the whole list of IDs, in the kernel's order.
func (l *layout) ids(c *Conn, s selector) (ids []uint32, err error) {
	err = l.scan(c, s, func(_ *decoder, key uint32, _ []byte) bool {
		ids = append(ids, key)
		return true
	})
	slices.Sort(ids)
	return ids, err
}

var (
	rawQPs  = qps.raw(cmdResQPGetRaw)
	rawCQs  = cqs.raw(cmdResCQGetRaw)
	rawMRs  = mrs.raw(cmdResMRGetRaw)
	rawSRQs = srqs.raw(cmdResSRQGetRaw)
)

func decodeRaw(d *decoder, b []byte) (raw []byte) {
	for w := d.walk(b); w.seek(attrResRaw); {
		raw = bytes.Clone(w.value())
	}
	return raw
}

// RawQP returns one QP in its driver's format. It needs CAP_NET_ADMIN and a driver
// with that form: mlx5, hns or bnxt_re.
func (c *Conn) RawQP(req QPReq) ([]byte, error) { return rawQPs.get(c, req.selector()) }

// RawQPs is [Conn.RawQP] for the whole list of a device's QPs.
func (c *Conn) RawQPs(req QPReq) ([][]byte, error) { return rawQPs.checkedList(c, req.selector()) }

// RawCQ returns one CQ in its driver's format. It needs CAP_NET_ADMIN and a driver
// with that form: mlx5, hns or bnxt_re.
func (c *Conn) RawCQ(req CQReq) ([]byte, error) { return rawCQs.get(c, req.selector()) }

// RawCQs is [Conn.RawCQ] for the whole list of a device's CQs.
func (c *Conn) RawCQs(req CQReq) ([][]byte, error) { return rawCQs.checkedList(c, req.selector()) }

// RawMR returns one MR in its driver's format. It needs CAP_NET_ADMIN and a driver
// with that form: mlx5, hns or bnxt_re.
func (c *Conn) RawMR(req MRReq) ([]byte, error) { return rawMRs.get(c, req.selector()) }

// RawMRs is [Conn.RawMR] for the whole list of a device's MRs.
func (c *Conn) RawMRs(req MRReq) ([][]byte, error) { return rawMRs.checkedList(c, req.selector()) }

// RawSRQ returns one SRQ in its driver's format. It needs CAP_NET_ADMIN, Linux 6.12 and
// a driver with that form: hns or bnxt_re, not mlx5.
func (c *Conn) RawSRQ(req SRQReq) ([]byte, error) { return rawSRQs.get(c, req.selector()) }

// RawSRQs is [Conn.RawSRQ] for the whole list of a device's SRQs.
func (c *Conn) RawSRQs(req SRQReq) ([][]byte, error) { return rawSRQs.checkedList(c, req.selector()) }
