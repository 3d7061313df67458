package rdmanl

import "bytes"

// raw returns the kind that reads the same objects in the driver's own format.
func (l *layout) raw(cmd command) kind[[]byte] {
	raw := *l
	raw.noun, raw.cmd, raw.required, raw.unbounded = "raw "+l.noun, cmd, attrResRaw, false
	raw.explain = driverLacks("raw form of " + l.noun + "s")
	return kind[[]byte]{layout: raw, decode: decodeRaw}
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

// RawQPs is [Conn.RawQP] for all of a device's QPs. The entries carry no ID, so
// the list can skip or repeat some while QPs come and go.
func (c *Conn) RawQPs(req QPReq) ([][]byte, error) { return rawQPs.plainList(c, req.selector()) }

// RawCQ returns one CQ in its driver's format. It needs CAP_NET_ADMIN and a driver
// with that form: mlx5, hns or bnxt_re.
func (c *Conn) RawCQ(req CQReq) ([]byte, error) { return rawCQs.get(c, req.selector()) }

// RawCQs is [Conn.RawCQ] for all of a device's CQs. The entries carry no ID, so
// the list can skip or repeat some while CQs come and go.
func (c *Conn) RawCQs(req CQReq) ([][]byte, error) { return rawCQs.plainList(c, req.selector()) }

// RawMR returns one MR in its driver's format. It needs CAP_NET_ADMIN and a driver
// with that form: mlx5, hns or bnxt_re.
func (c *Conn) RawMR(req MRReq) ([]byte, error) { return rawMRs.get(c, req.selector()) }

// RawMRs is [Conn.RawMR] for all of a device's MRs. The entries carry no ID, so
// the list can skip or repeat some while MRs come and go.
func (c *Conn) RawMRs(req MRReq) ([][]byte, error) { return rawMRs.plainList(c, req.selector()) }

// RawSRQ returns one SRQ in its driver's format. It needs CAP_NET_ADMIN, Linux 6.12 and
// a driver with that form: hns or bnxt_re, not mlx5.
func (c *Conn) RawSRQ(req SRQReq) ([]byte, error) { return rawSRQs.get(c, req.selector()) }

// RawSRQs is [Conn.RawSRQ] for all of a device's SRQs. The entries carry no ID, so
// the list can skip or repeat some while SRQs come and go.
func (c *Conn) RawSRQs(req SRQReq) ([][]byte, error) { return rawSRQs.plainList(c, req.selector()) }
