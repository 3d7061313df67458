//go:build integration && adapter && linux

package kernel

import (
	"errors"
	"os"
	"syscall"
	"testing"
	"time"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/internal/test/adaptertest"
	"github.com/rdmanl/rdmanl/internal/test/guest"
)

func TestAdapterFRMRPools(t *testing.T) {
	dev, born := adaptertest.New(t), time.Now()
	list, pin, age := (*rdmanl.Conn).FRMRPools, (*rdmanl.Conn).SetFRMRPinnedHandles, (*rdmanl.Conn).SetFRMRAgingPeriod
	req := rdmanl.FRMRPoolsReq{DevIndex: dev.Index}
	pinning := rdmanl.SetFRMRPinnedHandlesReq{
		DevIndex: dev.Index, PinnedHandles: 9,
		Key: rdmanl.FRMRKey{ATS: true, AccessFlags: 0b111, VendorKey: 0x7e57000000000003, NumDMABlocks: 1 << 33},
	}
	aging := rdmanl.SetFRMRAgingPeriodReq{DevIndex: dev.Index, AgingPeriod: 1}
	if !guest.KernelAtLeast(7, 3) {
		refused(t, list, req, errors.ErrUnsupported, "too old")
		refused(t, pin, pinning, errors.ErrUnsupported, "too old")
		refused(t, age, aging, errors.ErrUnsupported, "too old")
		return
	}

	public := rdmanl.FRMRPool{
		Key:          rdmanl.FRMRKey{ATS: true, AccessFlags: 0b101, VendorKey: 0x7e57000000000001, NumDMABlocks: 64},
		QueueHandles: 3, MaxInUse: 5, InUse: 2,
	}
	private := rdmanl.FRMRPool{Key: rdmanl.FRMRKey{NumDMABlocks: 8, KernelVendorKey: 0x7e57000000000002}, MaxInUse: 1, InUse: 1}
	test.Equal(t, "the pools", fetch(t, list, req), []rdmanl.FRMRPool{public})
	test.Equal(t, "the pools with details", fetch(t, list, rdmanl.FRMRPoolsReq{DevIndex: dev.Index, DriverDetails: true}), []rdmanl.FRMRPool{public, private})

	do(t, pin, pinning)
	pinned := rdmanl.FRMRPool{Key: pinning.Key, QueueHandles: 9, PinnedHandles: 9}
	test.Equal(t, "the pools after pinning", fetch(t, list, req), []rdmanl.FRMRPool{pinned, public})

	// An idle handle lasts two periods, which by default is two minutes.
	do(t, age, aging)
	c := guest.OpenConn(t)
	test.Eventually(t, "the idle handles to age", func() bool {
		pools, err := c.FRMRPools(req)
		test.Check(t, err)
		return pools[1].QueueHandles == 0
	})
	if took := time.Since(born); took > 110*time.Second {
		t.Errorf("the handles lasted %v, as they would by default", took)
	}
	public.QueueHandles = 0
	test.Equal(t, "the pools after aging", fetch(t, list, req), []rdmanl.FRMRPool{pinned, public})

	// A smaller key finds the same pool, whose handles in use count as pinned.
	near := rdmanl.SetFRMRPinnedHandlesReq{DevIndex: dev.Index, Key: public.Key, PinnedHandles: 6}
	near.Key.NumDMABlocks = 33
	do(t, pin, near)
	public.QueueHandles, public.PinnedHandles = 4, 6

	pinning.PinnedHandles = 5000
	refused(t, pin, pinning, syscall.ENOSPC, "pin FRMR handles")
	pinning.Key.AccessFlags = 1 << 19
	refused(t, pin, pinning, os.ErrInvalid, "the driver refuses the key")
	test.Equal(t, "the pools at the end", fetch(t, list, req), []rdmanl.FRMRPool{pinned, public})
}

// A pool that is made between two messages moves the later ones back.
func TestAdapterFRMRPoolsMadeDuringList(t *testing.T) {
	dev, c := adaptertest.New(t), guest.OpenConn(t)
	req := rdmanl.FRMRPoolsReq{DevIndex: dev.Index}
	if !guest.KernelAtLeast(7, 3) {
		test.ErrorIs(t, "the list", test.ErrOf(c.FRMRPools(req)), errors.ErrUnsupported)
		return
	}
	makePool := func(key uint64) {
		test.Check(t, c.SetFRMRPinnedHandles(rdmanl.SetFRMRPinnedHandlesReq{DevIndex: dev.Index, Key: rdmanl.FRMRKey{VendorKey: key, NumDMABlocks: 1}}))
	}
	// The keys of the new pools lie on both sides of the old ones', so one of each two comes first.
	const middle, count = 1000, 500
	for key := range uint64(count) {
		makePool(middle + key)
	}
	var made uint64
	pools := test.Must(meddler{afterReceive: func([]byte) {
		if made++; made <= 2 { // The dump goes on for as long as pools are made.
			makePool(middle - made)
			makePool(middle + count + made)
		}
	}}.open(t).FRMRPools(req))(t)
	listed := map[uint64]int{}
	for _, p := range pools {
		listed[p.Key.VendorKey]++
	}
	for key := range uint64(count) {
		if n := listed[middle+key]; n != 1 {
			t.Errorf("pool %d is listed %d times", middle+key, n)
		}
	}
}
