package rdmanl_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"reflect"
	"slices"
	"syscall"
	"testing"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/internal/test/conntest"
	"github.com/rdmanl/rdmanl/internal/test/model"
)

// skipping returns a kernel whose first dump skips 50 objects at each of two seams,
// because 50 that it has already sent are destroyed there. change is applied to every
// object beforehand.
func skipping(kind model.Kind, change func(*model.Object)) *model.Kernel {
	k := model.NewDense(1, kind, 2000)
	for i := range k.Objects {
		change(&k.Objects[i])
	}
	messages := 0
	k.Between = func() {
		if messages++; messages == 3 || messages == 4 {
			k.Objects = k.Objects[50:]
		}
	}
	return k
}

func TestGetsFetchSkippedObjects(t *testing.T) {
	for _, tt := range []struct {
		name         string
		kind         model.Kind
		change       func(*model.Object)
		maxQueued    int
		dumps, sends int
	}{
		{name: "CQs", kind: model.CQs, change: func(*model.Object) {}, dumps: 1, sends: 4},
		{name: "QPs", kind: model.QPs, change: func(*model.Object) {}, dumps: 1, sends: 4},
		{name: "QPs of two ports", kind: model.QPs, change: func(o *model.Object) { o.Port = 1 + o.ID%2 }, dumps: 1, sends: 6},
		{name: "a small receive buffer", kind: model.CQs, change: func(*model.Object) {}, maxQueued: 10, dumps: 1, sends: 2 + 13},
		{name: "QPs without a port", kind: model.QPs, change: func(o *model.Object) { o.Port = 0 }, dumps: 2, sends: 8},
		{name: "hidden QPs", kind: model.QPs, change: func(o *model.Object) { o.Hidden = o.ID%10 == 0 }, dumps: 2, sends: 4},
		{name: "entries too large for a get", kind: model.CQs, change: func(o *model.Object) { o.GetErrno = syscall.EMSGSIZE }, dumps: 2, sends: 4},
		{name: "gets that fail", kind: model.QPs, change: func(o *model.Object) { o.GetErrno = syscall.EIO }, dumps: 2, sends: 4},
		{name: "gets with no answer", kind: model.CQs, change: func(o *model.Object) { o.GetErrno = syscall.EINTR }, dumps: 2, sends: 4},
	} {
		t.Run(tt.name, func(t *testing.T) {
			k := skipping(tt.kind, tt.change)
			k.MaxQueued = tt.maxQueued
			want := k.Shown()
			got, err := modelListers[tt.kind](conntest.Open(t, k), 0)
			test.Check(t, err)
			test.Equal(t, "the list", slices.Sorted(slices.Values(got)), want)
			test.Equal(t, "dumps, and sends of gets", []int{k.Dumps, k.GetSends}, []int{tt.dumps, tt.sends})
			if tt.dumps == 1 && tt.maxQueued == 0 {
				test.Equal(t, "objects that the kernel described", k.Described, len(want))
			}
		})
	}
}

// A skipped QP of another port, or of none, is no reason for a second pass.
func TestGetsForOnePort(t *testing.T) {
	k := skipping(model.QPs, func(o *model.Object) { o.Port = o.ID % 3 })
	want := slices.DeleteFunc(k.Shown(), func(id uint32) bool { return id%3 != 2 })
	qps, err := conntest.Open(t, k).QPs(rdmanl.QPReq{PortIndex: 2})
	test.Check(t, err)
	test.Equal(t, "the list", conntest.IDs(qps, func(qp rdmanl.QP) uint32 { return qp.QPN }), want)
	test.Equal(t, "dumps", k.Dumps, 1)
}

// With DriverDetails, each of a driver's private QPs is listed once. A get can list one
// of type DRIVER. One whose type looks like SMI or GSI has an uncertain ID, and takes a
// second pass.
func TestGetsWithDriverDetails(t *testing.T) {
	for typ, dumps := range map[rdmanl.QPType]int{rdmanl.QPTypeDriver: 1, rdmanl.QPTypeSMI: 2, rdmanl.QPTypeGSI: 2} {
		k := skipping(model.QPs, func(o *model.Object) { o.Hidden = o.ID%10 == 0 && model.HiddenType(o.ID) == uint8(typ) })
		want := conntest.IDs(k.Objects, func(o model.Object) uint32 { return o.ID })
		qps := test.Must(conntest.Open(t, k).QPs(rdmanl.QPReq{DriverDetails: true}))(t)
		got := conntest.IDs(qps, func(qp rdmanl.QP) uint32 { return qp.QPN })
		test.Equal(t, fmt.Sprintf("the list with type %v", typ), slices.Sorted(slices.Values(got)), want)
		test.Equal(t, fmt.Sprintf("dumps with type %v", typ), k.Dumps, dumps)
	}
}

func TestGetsOfCMIDsOnOtherPorts(t *testing.T) {
	for _, tt := range []struct {
		name  string
		ports []uint32
		req   rdmanl.CMIDReq
		dumps int
	}{
		{"two ports", []uint32{1, 2}, rdmanl.CMIDReq{}, 1},
		{"listeners without a port", []uint32{0, 1}, rdmanl.CMIDReq{}, 2},
		{"one port of two", []uint32{1, 2}, rdmanl.CMIDReq{PortIndex: 2}, 1},
	} {
		for _, emptyReplies := range []bool{false, true} {
			t.Run(fmt.Sprintf("%s, empty replies %t", tt.name, emptyReplies), func(t *testing.T) {
				k := skipping(model.CMIDs, func(o *model.Object) { o.Port = tt.ports[o.ID%2] })
				k.EmptyReplies = emptyReplies
				var want []rdmanl.CMID
				for _, o := range k.Objects {
					if tt.req.PortIndex == 0 || tt.req.PortIndex == o.Port {
						want = append(want, rdmanl.CMID{ID: o.ID, Port: o.Port})
					}
				}
				c := conntest.Open(t, k)
				if got := test.Must(c.CMIDs(tt.req))(t); !reflect.DeepEqual(got, want) {
					test.Equal(t, "the list", got, want)
				}
				test.Equal(t, "dumps", k.Dumps, tt.dumps)
				_, err := c.CMID(rdmanl.CMIDReq{PortIndex: tt.ports[1], CMIDN: 1000})
				conntest.WantError(t, err, os.ErrNotExist, "on another port")
			})
		}
	}
}

func TestIteratorStopsAmongGets(t *testing.T) {
	for _, cancels := range []bool{false, true} {
		k := skipping(model.CQs, func(*model.Object) {})
		c := conntest.Open(t, k)
		ctx, cancel := context.WithCancel(t.Context())
		var last error
		for _, last = range c.WithContext(ctx).CQsSeq(rdmanl.CQReq{}) {
			if k.GetSends > 0 && !cancels {
				break
			} else if k.GetSends > 0 {
				cancel()
			}
		}
		cancel()
		test.Equal(t, "whether the loop ended as cancelled", errors.Is(last, context.Canceled), cancels)
		test.Equal(t, "sends of gets", k.GetSends, 1)
		test.Equal(t, "CQs afterwards", len(test.Must(c.CQs(rdmanl.CQReq{}))(t)), len(k.Objects))
	}
}

// A list is no longer than the objects alive at the start, plus those made during one
// pass. A pass here runs from the start of one dump to that of the next.
func TestModelLengthUnderChurn(t *testing.T) {
	severalPasses := 0
	for seed := range test.Scale[uint64](200, 5000) {
		kind := []model.Kind{model.CQs, model.QPs}[seed%2]
		n := 400 + uint32(seed*37%2000)
		k := model.NewDense(seed, kind, n)
		if model.Pick(k.Random, true, false) {
			for i := range k.Objects {
				k.Objects[i].Port = 0
			}
		}
		lasting := map[uint32]bool{}
		for _, id := range k.Shown() {
			lasting[id] = true
		}
		next, reusesIDs, madeInPass := 16+n, model.Pick(k.Random, false, false, true), map[int]int{}
		replace := func(times int) {
			for range times {
				old := k.Replace(next)
				delete(lasting, old)
				madeInPass[k.Dumps]++
				if next++; reusesIDs {
					next = old
				}
			}
		}
		perMessage := model.Pick(k.Random, 1, 10, 100)
		k.Between = func() { replace(perMessage) }
		k.BeforeGets = func() { replace(perMessage / 50) }

		got, err := modelListers[kind](conntest.Open(t, k), 0)
		if errors.Is(err, rdmanl.ErrIncomplete) && kind == model.QPs && k.Objects[0].Port == 0 {
			err, lasting = nil, nil // Gets cannot list QPs without a port, so the passes may run out. The length is still checked.
		}
		lost, repeated := conntest.CountFaults(got, slices.Collect(maps.Keys(lasting)))
		if err != nil || lost+repeated > 0 {
			t.Fatalf("seed %d: lost %d objects and repeated %d, with the error %v", seed, lost, repeated, err)
		}
		if made := slices.Max(slices.Collect(maps.Values(madeInPass))); len(got) > int(n)+made {
			t.Fatalf("seed %d: %d passes listed %d objects, of %d at the start and at most %d made in a pass", seed, k.Dumps, len(got), n, made)
		}
		if k.Dumps > 1 {
			severalPasses++
		}
	}
	if severalPasses < 20 {
		t.Errorf("only %d lists took several passes, so this test proves little", severalPasses)
	}
}
