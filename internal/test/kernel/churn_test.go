//go:build integration && linux

package kernel

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/internal/test/conntest"
	"github.com/rdmanl/rdmanl/internal/test/guest"
	"github.com/rdmanl/rdmanl/rdmatest"
)

func TestWholeLists(t *testing.T) {
	type C = *rdmanl.Conn
	for _, tt := range []struct {
		kind      rdmatest.Kind
		list, seq conntest.Lister
		plain     plainDump
	}{
		{rdmatest.CQs, conntest.ListCQs(C.CQs), conntest.ListCQs(conntest.Collected(C.CQsSeq)), plainCQs},
		{rdmatest.QPs, conntest.ListQPs(C.QPs), conntest.ListQPs(conntest.Collected(C.QPsSeq)), plainQPs},
	} {
		for _, ids := range []string{"dense", "sparse"} {
			t.Run(string(tt.kind)+"/"+ids, func(t *testing.T) {
				// A round ends when it has nothing left to destroy.
				for left, round := test.Scale(6, 100), 0; left > 0 && !t.Failed(); round++ {
					t.Run(fmt.Sprint("round ", round), func(t *testing.T) {
						ch := newDestroyer(t, tt.kind, ids == "sparse")
						c := ch.meddler.open(t)
						if lost, _ := conntest.CountFaults(tt.plain.ids(t, ch.meddler, ch.dev), ch.lasting); lost == 0 {
							t.Fatal("a plain dump lost nothing, so this test proves nothing")
						}
						for ; left > 0 && ch.remains(); left-- {
							listed, err := []conntest.Lister{tt.list, tt.seq}[left%2](c, ch.dev)
							test.Check(t, err)
							if lost, repeated := conntest.CountFaults(listed, ch.lasting); lost+repeated > 0 {
								t.Fatalf("the list lost %d objects and repeated %d", lost, repeated)
							}
						}
					})
				}
			})
		}
	}
}

// A destroyer destroys objects beside lasting ones, lowest first: one every 3 ms,
// and one between any two messages of a dump, which is when it does harm.
type destroyer struct {
	meddler meddler
	dev     uint32
	lasting []uint32
	doomed  []int
	next    atomic.Int64
}

func newDestroyer(t *testing.T, kind rdmatest.Kind, sparse bool) *destroyer {
	n := test.Scale(900, 3000)
	dev := rdmatest.New(t)
	ch := &destroyer{dev: dev.Index}
	var held *rdmatest.Held
	if sparse {
		held = dev.Hold(t, kind, 3*n)
		for i := 0; i < 3*n; i += 3 {
			ch.doomed, ch.lasting = append(ch.doomed, i), append(ch.lasting, held.IDs[i+1])
			test.Check(t, held.Release(i+2))
		}
	} else {
		held = dev.Hold(t, kind, 2*n)
		for i := range n {
			ch.doomed, ch.lasting = append(ch.doomed, i), append(ch.lasting, held.IDs[n+i])
		}
	}

	destroy := func() {
		if i := int(ch.next.Add(1)) - 1; i < len(ch.doomed) {
			if err := held.Release(ch.doomed[i]); err != nil {
				t.Error(err)
			}
		}
	}
	ch.meddler = meddler{afterReceive: func(datagram []byte) {
		if len(datagram) > 1000 {
			destroy()
			destroy() // With sparse IDs, one alone may hide only a doomed object.
		}
	}}
	repeat(t, func() {
		destroy()
		time.Sleep(3 * time.Millisecond)
	})
	return ch
}

func (ch *destroyer) remains() bool { return int(ch.next.Load()) < len(ch.doomed) }

// repeat calls f on a goroutine until the test ends, or stop is called.
func repeat(t *testing.T, f func()) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	var wg sync.WaitGroup
	wg.Go(func() {
		for ctx.Err() == nil && !t.Failed() {
			f()
		}
	})
	stop = func() {
		cancel()
		wg.Wait()
	}
	t.Cleanup(stop)
	return stop
}

func TestWholeDeviceLists(t *testing.T) {
	doomed := rdmatest.NewDevices(t, rdmatest.RXE, test.Scale(6, 101))
	lasting := conntest.IDs(rdmatest.NewDevices(t, rdmatest.RXE, test.Scale(4, 32)), func(d *rdmatest.Device) uint32 { return d.Index })
	slices.SortFunc(doomed, func(a, b *rdmatest.Device) int { return int(a.Index) - int(b.Index) })

	// One device is unplugged when each list is about to reach the lasting ones.
	admin, countdown := guest.OpenConn(t), 0
	unplug := func() error {
		dev := doomed[0]
		doomed = doomed[1:]
		return admin.DelLink(rdmanl.DelLinkReq{DevIndex: dev.Index})
	}
	m := meddler{afterReceive: func([]byte) {
		if countdown--; countdown == 0 {
			test.Check(t, unplug())
		}
	}}
	c := m.open(t)
	listFaults := func() (lost, repeated int) {
		all, err := c.Devices()
		test.Check(t, err)
		return conntest.CountFaults(conntest.IDs(all, func(d rdmanl.Device) uint32 { return d.Index }), lasting)
	}
	countdown = len(doomed)
	if lost, _ := conntest.CountFaults(plainDevices.ids(t, m, 0), lasting); lost == 0 {
		t.Fatal("a plain dump lost nothing, so this test proves nothing")
	}
	for half := len(doomed) / 2; len(doomed) > half; {
		countdown = len(doomed)
		if lost, repeated := listFaults(); lost+repeated > 0 {
			t.Fatalf("the list lost %d devices and repeated %d", lost, repeated)
		}
	}

	// The rest go as fast as they can, at whatever moment.
	unplugged := inBackground(func() (err error) {
		for err == nil && len(doomed) > 0 {
			err = unplug()
		}
		return err
	})
	for len(unplugged) == 0 {
		if lost, repeated := listFaults(); lost+repeated > 0 {
			t.Errorf("the list lost %d devices and repeated %d", lost, repeated)
			break
		}
	}
	test.Check(t, receive(t, "the unplugging", unplugged))
}
