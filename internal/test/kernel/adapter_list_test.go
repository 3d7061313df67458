//go:build integration && adapter && linux

package kernel

import (
	"cmp"
	"fmt"
	"os"
	"reflect"
	"slices"
	"sync"
	"testing"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/nldev"
	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/internal/test/adaptertest"
	"github.com/rdmanl/rdmanl/internal/test/conntest"
	"github.com/rdmanl/rdmanl/internal/test/guest"
	"github.com/rdmanl/rdmanl/internal/wire"
)

// Most of these lists are too long to record.

// An adapterQPID is a QP's identity. Comparing whole QPs by the thousand is slow
// in a guest.
type adapterQPID struct{ Port, QPN uint32 }

func adapterQPIDs(qps []rdmanl.QP) (ids []adapterQPID) {
	for _, qp := range qps {
		ids = append(ids, adapterQPID{qp.Port, qp.QPN})
	}
	return ids
}

func adapterWantQPs(t *testing.T, what string, got, want []rdmanl.QP) {
	t.Helper()
	if got, want := adapterQPIDs(got), adapterQPIDs(want); !slices.Equal(got, want) {
		test.Equal(t, what, got, want)
	}
}

// adapterExpect returns what req lists on an adapter with the added QPs.
func adapterExpect(req rdmanl.QPReq, added ...adaptertest.QPs) []rdmanl.QP {
	all := adapterQPs(req.DriverDetails)
	for _, set := range added {
		for i := range set.Count {
			if set.Type != rdmanl.QPTypeDriver || req.DriverDetails {
				all = append(all, rdmanl.QP{Port: set.Port, QPN: set.First + i*set.Stride})
			}
		}
	}
	adapterSort(all)
	return adapterOnPort(all, req.PortIndex)
}

// adapterSort puts QPs in the kernel's order.
func adapterSort(qps []rdmanl.QP) {
	key := func(qp rdmanl.QP) uint32 {
		if qp.QPN <= 1 {
			return qp.Port<<24 | qp.QPN
		}
		return qp.QPN
	}
	slices.SortFunc(qps, func(a, b rdmanl.QP) int { return cmp.Compare(key(a), key(b)) })
}

// Sparse numbers, of both ports and of the driver in turn, then a run of hidden
// QPs, then the highest number.
var adapterCrowd = []adaptertest.QPs{
	{First: 0x1000, Count: 150, Stride: 9000, Port: 1},
	{First: 0x1000 + 3000, Count: 150, Stride: 9000, Port: 1, Type: rdmanl.QPTypeDriver},
	{First: 0x1000 + 6000, Count: 150, Stride: 9000, Port: 2, Type: rdmanl.QPTypeUD},
	{First: 0x800000, Count: 150, Stride: 1, Port: 2, Type: rdmanl.QPTypeDriver},
	{First: 0xffffff, Count: 1, Port: 2},
}

func adapterCrowded(t *testing.T) *adaptertest.Device {
	dev := adaptertest.New(t)
	for _, set := range adapterCrowd {
		dev.AddQPs(t, set)
	}
	return dev
}

func TestAdapterLongLists(t *testing.T) {
	dev, c := adapterCrowded(t), guest.OpenConn(t)
	for _, req := range []rdmanl.QPReq{{}, {DriverDetails: true}, {PortIndex: 1}, {PortIndex: 2, DriverDetails: true}} {
		req.DevIndex = dev.Index
		what, want := fmt.Sprintf("the QPs of %+v", req), adapterExpect(req, adapterCrowd...)
		listed, err := c.QPs(req)
		test.Check(t, err)
		adapterWantQPs(t, what, listed, want)

		var iterated []rdmanl.QP
		for qp, err := range c.QPsSeq(req) {
			test.Check(t, err)
			iterated = append(iterated, qp)
		}
		adapterSort(iterated)
		adapterWantQPs(t, what+", iterated", iterated, want)

		raw, err := c.RawQPs(req)
		test.Check(t, err)
		if !slices.EqualFunc(raw, want, func(raw []byte, qp rdmanl.QP) bool { return slices.Equal(raw, adapterRaw("qp", qp.Port, qp.QPN)) }) {
			t.Errorf("%s, raw: got %q", what, raw)
		}
	}
}

// A hidden QP holds a position in the dump, so its removal makes the kernel skip
// a visible one, although no list ever shows the cause.
func TestAdapterHiddenQPsGoDuringList(t *testing.T) {
	dev := adapterCrowded(t)
	req := rdmanl.QPReq{DevIndex: dev.Index}
	want := adapterExpect(req, adapterCrowd...)
	doomed := adaptertest.QPs{First: 0x400, Count: 40, Stride: 1, Port: 1, Type: rdmanl.QPTypeDriver}
	dev.AddQPs(t, doomed)

	// Each of a call's first long datagrams costs the device one of them.
	var budget int
	m := meddler{afterReceive: func(datagram []byte) {
		if len(datagram) > 2000 && budget > 0 {
			dev.DeleteQPs(t, adaptertest.QPs{First: doomed.First, Count: 1})
			doomed.First++
			budget--
		}
	}}
	c := m.open(t)

	budget = 3
	if plain := plainQPs.ids(t, m, dev.Index); len(plain) >= len(want) {
		t.Fatalf("a plain dump listed %d of %d QPs, so this test proves nothing", len(plain), len(want))
	}
	for _, budget = range []int{1, 4, 8, 16} {
		what := fmt.Sprintf("the QPs while %d hidden ones go", budget)
		listed, err := c.QPs(req)
		test.Check(t, err)
		adapterWantQPs(t, what, listed, want)
	}
}

// The kernel skips 20 QPs at one seam, and they are of every kind that the row has.
func TestAdapterGetsOfSkippedQPs(t *testing.T) {
	everyFourth := func(offset, port uint32, typ rdmanl.QPType) adaptertest.QPs {
		return adaptertest.QPs{First: 0x1000 + offset, Count: 300, Stride: 4, Port: port, Type: typ}
	}
	onBothPorts := []adaptertest.QPs{everyFourth(0, 1, rdmanl.QPTypeRC), everyFourth(1, 2, rdmanl.QPTypeUD)}
	withHidden := append(slices.Clone(onBothPorts), everyFourth(2, 1, rdmanl.QPTypeDriver))
	// skipping returns a spy on whose first list the kernel skips.
	skipping := func(t *testing.T, sets []adaptertest.QPs) (*adaptertest.Device, *listSpy) {
		dev, spy := adaptertest.New(t), newListSpy(t)
		doomed := adaptertest.QPs{First: 0x400, Count: 20, Stride: 1, Port: 1}
		for _, set := range append(slices.Clone(sets), doomed) {
			dev.AddQPs(t, set)
		}
		spy.between = sync.OnceFunc(func() { dev.DeleteQPs(t, doomed) })
		return dev, spy
	}
	isDoomed := func(qp rdmanl.QP) bool { return qp.QPN&^0xff == 0x400 }

	for _, tt := range []struct {
		name   string
		sets   []adaptertest.QPs
		req    rdmanl.QPReq
		passes int
	}{
		{"two ports", onBothPorts, rdmanl.QPReq{}, 1},
		{"one of two ports", onBothPorts, rdmanl.QPReq{PortIndex: 2}, 1},
		{"no port", append(slices.Clone(onBothPorts), everyFourth(2, 0, rdmanl.QPTypeRC)), rdmanl.QPReq{}, 2},
		{"hidden", withHidden, rdmanl.QPReq{}, 2},
		{"hidden and asked for", withHidden, rdmanl.QPReq{DriverDetails: true}, 1},
	} {
		t.Run(tt.name, func(t *testing.T) {
			dev, spy := skipping(t, tt.sets)
			tt.req.DevIndex = dev.Index
			listed := slices.DeleteFunc(test.Must(spy.conn.QPs(tt.req))(t), isDoomed)
			test.Equal(t, "passes", spy.dumps, tt.passes)
			adapterWantQPs(t, "the QPs", listed, adapterExpect(tt.req, tt.sets...))
			if quiet := test.Must(spy.conn.QPs(tt.req))(t); !reflect.DeepEqual(listed, quiet) {
				test.Equal(t, "the QPs, against those of a dump", listed, quiet)
			}
		})
	}

	t.Run("the driver fails", func(t *testing.T) {
		dev, spy := skipping(t, onBothPorts)
		spy.beforeGets = func(id uint32) {
			spy.beforeGets = nil
			dev.Inject(t, adaptertest.FailQueryQP, id&^3+4)
		}
		_, err := spy.conn.QPs(rdmanl.QPReq{DevIndex: dev.Index})
		test.ErrorIs(t, "the list", err, rdmanl.ErrIncomplete)
		test.ErrorIs(t, "the driver's errno", err, adaptertest.Errno)
	})
	t.Run("the device goes", func(t *testing.T) {
		dev, spy := skipping(t, onBothPorts)
		spy.beforeGets = func(uint32) {
			spy.beforeGets = nil
			test.Check(t, guest.OpenConn(t).DelLink(rdmanl.DelLinkReq{DevIndex: dev.Index}))
		}
		conntest.WantError(t, test.ErrOf(spy.conn.QPs(rdmanl.QPReq{DevIndex: dev.Index})), os.ErrNotExist, "no such device")
	})
}

func TestAdapterLargeQPCounter(t *testing.T) {
	dev, c := adaptertest.New(t), guest.OpenConn(t)
	test.Check(t, c.SetAutoCounterMode(rdmanl.SetAutoCounterModeReq{DevIndex: dev.Index, PortIndex: 1, Mask: rdmanl.CounterMaskQPType}))
	dev.AddQPs(t, adaptertest.QPs{First: 0x400, Count: 1, Port: 1, User: true, Type: rdmanl.QPTypeUD})
	req := rdmanl.QPCounterReq{DevIndex: dev.Index, PortIndex: 1, CounterID: 1}

	// At 12 bytes a QP, 400 are too many for a single reply.
	dev.AddQPs(t, adaptertest.QPs{First: 0x1000, Count: 400, Stride: 1, Port: 1, User: true})
	all, err := c.QPCounters(req)
	test.Check(t, err)
	if len(all) != 2 || len(all[1].QPs) != 400 {
		t.Fatalf("got the counters %+v, want two, the second with 400 QPs", all)
	}
	large, err := c.QPCounter(req)
	test.Check(t, err)
	test.Equal(t, "the large counter", large, all[1])
	_, err = c.QPCounter(rdmanl.QPCounterReq{DevIndex: dev.Index, PortIndex: 2, CounterID: 1})
	conntest.WantError(t, err, os.ErrNotExist, "on another port")

	// And 2,800 are too many for any message.
	dev.AddQPs(t, adaptertest.QPs{First: 0x2000, Count: 2400, Stride: 1, Port: 1, User: true})
	found, err := c.QPCounters(req)
	conntest.WantError(t, err, rdmanl.ErrIncomplete, "too large for any netlink message")
	test.Equal(t, "the counters before it", found, all[:1])
	_, err = c.QPCounter(req)
	conntest.WantError(t, err, rdmanl.ErrIncomplete, "too large for any netlink message")
}

// For RoCE v2, mlx4 makes a second GSI QP on each port, with an ordinary number.
func TestAdapterSecondGSI(t *testing.T) {
	dev := adaptertest.New(t)
	dev.AddQPs(t, adaptertest.QPs{First: 0x44, Count: 1, Port: 1, Type: rdmanl.QPTypeGSI})
	second, want := adapterQP(1, 0x44, rdmanl.QPTypeGSI), adapterQPs(false)
	want = slices.Insert(want, len(want)-2, second) // Before QP 0 and 1 of port 2.
	test.Equal(t, "the QPs", fetch(t, (*rdmanl.Conn).QPs, rdmanl.QPReq{DevIndex: dev.Index}), want)
	test.Equal(t, "the QP", fetch(t, (*rdmanl.Conn).QP, rdmanl.QPReq{DevIndex: dev.Index, PortIndex: 1, LQPN: 0x44}), second)
}

func TestAdapterQPsGoDuringRawList(t *testing.T) {
	dev := adaptertest.New(t)
	doomed := adaptertest.QPs{First: 0x400, Count: 100, Stride: 1, Port: 1}
	lasting := adaptertest.QPs{First: 0x1000, Count: 3000, Stride: 1, Port: 1}
	dev.AddQPs(t, doomed)
	dev.AddQPs(t, lasting)

	// Each long datagram of a raw dump costs the device a QP, until the budget is spent.
	var budget int
	var isRaw bool
	c := meddler{
		beforeSend: func(requests []wire.Message) { isRaw = requests[0].Type&0x3ff == nldev.CmdResQPGetRaw },
		afterReceive: func(datagram []byte) {
			if isRaw && len(datagram) > 2000 && budget > 0 {
				dev.DeleteQPs(t, adaptertest.QPs{First: doomed.First, Count: 1})
				doomed.First, doomed.Count, budget = doomed.First+1, doomed.Count-1, budget-1
			}
		},
	}.open(t)
	req := rdmanl.QPReq{DevIndex: dev.Index}

	budget = 1
	raw := test.Must(c.RawQPs(req))(t)
	if !slices.EqualFunc(raw, adapterExpect(req, doomed, lasting), func(raw []byte, qp rdmanl.QP) bool {
		return slices.Equal(raw, adapterRaw("qp", qp.Port, qp.QPN))
	}) {
		t.Errorf("after one QP went, the %d entries are not those of the QPs that are left", len(raw))
	}

	budget = int(doomed.Count)
	raw, err := c.RawQPs(req)
	conntest.WantError(t, err, rdmanl.ErrIncomplete, "QPs came and went")
	if len(raw) == 0 {
		t.Error("the incomplete list is empty")
	}
}
