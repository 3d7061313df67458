package rdmanl

import (
	"errors"
	"os"
	"slices"
	"syscall"

	"github.com/rdmanl/rdmanl/internal/nlsock"
)

// An FRMRKey says which memory regions a pool's handles suit.
type FRMRKey struct {
	// ATS reports whether they use PCIe address translation services.
	ATS bool
	// AccessFlags holds the kernel's IB_ACCESS_* bits.
	AccessFlags uint32
	// VendorKey has a meaning of the driver's choosing.
	VendorKey uint64
	// NumDMABlocks is their size in DMA blocks.
	NumDMABlocks uint64
	// KernelVendorKey is zero except on the kernel's own pools. It must be
	// zero in a request.
	KernelVendorKey uint64
}

// An FRMRPool is a cache of handles for fast memory registration.
type FRMRPool struct {
	// Key identifies the pool.
	Key FRMRKey
	// QueueHandles is the number of handles that wait in the pool.
	QueueHandles uint32
	// MaxInUse and InUse are the peak and the present number in use.
	MaxInUse uint64
	InUse    uint64
	// PinnedHandles is the number that are exempt from aging.
	PinnedHandles uint32
}

// FRMRPoolsReq is the argument of [Conn.FRMRPools].
type FRMRPoolsReq struct {
	// DevIndex selects the device.
	DevIndex uint32
	// DriverDetails includes the kernel's own pools.
	DriverDetails bool
}

var frmrPools = kind[FRMRPool]{
	layout: layout{noun: "FRMR pool", cmd: cmdFRMRPoolsGet, table: attrFRMRPools, entry: attrFRMRPoolEntry},
	decode: decodeFRMRPool,
}

// FRMRPools returns the whole list of a device's pools; only mlx5 has any. It needs
// Linux 7.3, and no privilege.
func (c *Conn) FRMRPools(req FRMRPoolsReq) ([]FRMRPool, error) {
	pools, err := req.list(c)
	return partial(pools, frmrPools.diagnoseDump(c, req.request(), err))
}

func (req FRMRPoolsReq) request() *request {
	return frmrPools.listRequest(onDevice(req.DevIndex), req.DriverDetails)
}

// list's error is bare. Pools last as long as their device, so a dump skips none.
// It does repeat one if another is made before it.
func (req FRMRPoolsReq) list(c *Conn) ([]FRMRPool, error) {
	pools, _, err := frmrPools.plainDump(c, req.request())
	seen := map[FRMRKey]bool{}
	return slices.DeleteFunc(pools, func(p FRMRPool) bool {
		repeated := seen[p.Key]
		seen[p.Key] = true
		return repeated
	}), err
}

func decodeFRMRPool(d *decoder, b []byte) (p FRMRPool) {
	for w := d.walk(b); w.next(); {
		switch w.typ() {
		case attrFRMRPoolKey:
			p.Key = decodeFRMRKey(d, w.value())
		case attrFRMRPoolQueueHandles:
			p.QueueHandles = w.u32()
		case attrFRMRPoolMaxInUse:
			p.MaxInUse = w.u64()
		case attrFRMRPoolInUse:
			p.InUse = w.u64()
		case attrFRMRPoolPinnedHandles:
			p.PinnedHandles = w.u32()
		}
	}
	return p
}

func decodeFRMRKey(d *decoder, b []byte) (k FRMRKey) {
	for w := d.walk(b); w.next(); {
		switch w.typ() {
		case attrFRMRPoolKeyATS:
			k.ATS = w.bool()
		case attrFRMRPoolKeyAccessFlags:
			k.AccessFlags = w.u32()
		case attrFRMRPoolKeyVendorKey:
			k.VendorKey = w.u64()
		case attrFRMRPoolKeyNumDMABlocks:
			k.NumDMABlocks = w.u64()
		case attrFRMRPoolKeyKernelVendorKey:
			k.KernelVendorKey = w.u64()
		}
	}
	return k
}

// SetFRMRAgingPeriodReq is the argument of [Conn.SetFRMRAgingPeriod].
type SetFRMRAgingPeriodReq struct {
	// DevIndex selects the device.
	DevIndex uint32
	// AgingPeriod is in seconds. Zero is invalid.
	AgingPeriod uint32
}

// SetFRMRAgingPeriod sets how long a device's pools keep unused handles. The
// period cannot be read back. It needs CAP_NET_ADMIN, Linux 7.3 and mlx5.
func (c *Conn) SetFRMRAgingPeriod(req SetFRMRAgingPeriodReq) error {
	r := &request{
		op: "set FRMR aging period of", cmd: cmdFRMRPoolsSet, explain: driverLacks("FRMR pools"),
		attrs: onDevice(req.DevIndex).u32(attrFRMRPoolsAgingPeriod, req.AgingPeriod),
	}
	if req.AgingPeriod == 0 {
		return r.refuse("AgingPeriod is 0 (it must be 1 second or more)")
	}
	return c.write(r, nlsock.Ack)
}

// SetFRMRPinnedHandlesReq is the argument of [Conn.SetFRMRPinnedHandles].
type SetFRMRPinnedHandlesReq struct {
	// DevIndex selects the device.
	DevIndex uint32
	// Key selects the pool. It matches one of NumDMABlocks to just under twice
	// that, and the driver may rewrite its flags.
	Key FRMRKey
	// PinnedHandles is how many handles to keep. Zero lets them all age.
	PinnedHandles uint32
}

// SetFRMRPinnedHandles makes a pool keep some handles ready, and makes the pool
// if there is none. A failure leaves PinnedHandles as it was, but the kernel cannot
// remove a pool that it has made. It needs CAP_NET_ADMIN, Linux 7.3 and mlx5.
func (c *Conn) SetFRMRPinnedHandles(req SetFRMRPinnedHandlesReq) error {
	r := req.request()
	const localWrite, remoteWrite, remoteAtomic = 1 << 0, 1 << 1, 1 << 3
	switch flags := req.Key.AccessFlags; {
	case req.Key.KernelVendorKey != 0:
		return r.refuse("KernelVendorKey is set (the kernel's own pools cannot be pinned)")
	case flags&(remoteWrite|remoteAtomic) != 0 && flags&localWrite == 0:
		return r.refuse("AccessFlags %#x allows remote writes or atomics, but not local writes (add bit 0)", flags)
	}
	return c.runToEnd(r, func(c *Conn) error {
		before, err := FRMRPoolsReq{DevIndex: req.DevIndex}.list(c)
		if err != nil {
			return err
		}
		if err = c.roundTrip(r, nlsock.Ack, nil); err != nil {
			req.undo(c, before)
		}
		return err
	})
}

// undo restores the number of pinned handles, which ib_frmr_pools_set_pinned sets
// before it asks the driver for them. The driver may have rewritten the key, so the
// pool is found by that change. This is best effort: the first failure is the one
// to report.
func (req SetFRMRPinnedHandlesReq) undo(c *Conn, before []FRMRPool) {
	pinned := map[FRMRKey]uint32{}
	for _, p := range before {
		pinned[p.Key] = p.PinnedHandles
	}
	after, _ := FRMRPoolsReq{DevIndex: req.DevIndex}.list(c)
	for _, p := range after {
		if old := pinned[p.Key]; p.PinnedHandles == req.PinnedHandles && p.PinnedHandles != old {
			req.PinnedHandles = old // The kernel can refuse the rewritten key.
			_ = c.roundTrip(req.request(), nlsock.Ack, nil)
			return
		}
	}
}

func (req SetFRMRPinnedHandlesReq) request() *request {
	key := attrs{}.
		bool(attrFRMRPoolKeyATS, req.Key.ATS).
		u32(attrFRMRPoolKeyAccessFlags, req.Key.AccessFlags).
		u64(attrFRMRPoolKeyVendorKey, req.Key.VendorKey).
		u64(attrFRMRPoolKeyNumDMABlocks, req.Key.NumDMABlocks)
	return &request{
		op: "pin FRMR handles of", cmd: cmdFRMRPoolsSet, explain: req.explain,
		attrs: onDevice(req.DevIndex).u32(attrFRMRPoolPinnedHandles, req.PinnedHandles).nest(attrFRMRPoolKey, key),
	}
}

func (req SetFRMRPinnedHandlesReq) explain(c *Conn, refusal *nlsock.KernelError) cause {
	if refusal.Errno != syscall.EINVAL {
		return cause{}
	}
	switch pools, err := c.FRMRPools(FRMRPoolsReq{DevIndex: req.DevIndex, DriverDetails: true}); {
	case err != nil:
		return cause{}
	case len(pools) > 0:
		return because(os.ErrInvalid, "the driver refuses the key %+v", req.Key)
	}
	// A driver that has made no pool yet looks like one that cannot.
	return because(errors.ErrUnsupported, "the device's driver has no FRMR pools, or none for the key %+v", req.Key)
}
