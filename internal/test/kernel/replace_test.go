//go:build integration && linux

package kernel

import (
	"os"
	"slices"
	"testing"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/internal/test/churn"
	"github.com/rdmanl/rdmanl/internal/test/conntest"
	"github.com/rdmanl/rdmanl/internal/wire"
	"github.com/rdmanl/rdmanl/rdmatest"
)

// A listSpy counts what lists send, and acts between the messages of their dumps.
type listSpy struct {
	conn *rdmanl.Conn
	// between, if set, runs after each message that has more than a few entries.
	between func()
	// beforeGets, if set, runs before each send of several gets. It is given the ID
	// that the first one asks for.
	beforeGets func(id uint32)

	dumps, overflows int
	perMessage       int // the most entries seen in a message
}

func newListSpy(t *testing.T) *listSpy {
	s := new(listSpy)
	s.conn = meddler{
		overflows: &s.overflows,
		beforeSend: func(requests []wire.Message) {
			if requests[0].Flags&wire.FlagDump != 0 {
				s.dumps++
			} else if len(requests) > 1 && s.beforeGets != nil {
				attrs := wire.SplitAttrs(requests[0].Payload)
				s.beforeGets(wire.Native.Uint32(attrs[len(attrs)-1].Value))
			}
		},
		afterReceive: func(datagram []byte) {
			if len(datagram) < 2000 {
				return
			}
			attrs := wire.SplitAttrs(wire.SplitMessages(datagram)[0].Payload)
			s.perMessage = max(s.perMessage, len(wire.SplitAttrs(attrs[len(attrs)-1].Value)))
			if s.between != nil {
				s.between()
			}
		},
	}.open(t)
	return s
}

func listMRs(c *rdmanl.Conn, dev uint32) ([]uint32, error) {
	mrs, err := c.MRs(rdmanl.MRReq{DevIndex: dev})
	return conntest.IDs(mrs, func(mr rdmanl.MR) uint32 { return mr.ID }), err
}

// listWhileReplacing replaces objects between the messages of a list. It checks that
// the list is whole, and no longer than the objects alive at the start plus those made
// during one pass.
func listWhileReplacing(t *testing.T, spy *listSpy, held *churn.Objects, list func() ([]uint32, error)) (passes int) {
	t.Helper()
	before, madeInPass, most := test.Must(list())(t), map[int]int{}, 0
	spy.dumps, spy.between = 0, func() {
		for range 40 {
			test.Check(t, held.Replace())
			madeInPass[spy.dumps]++
		}
		most = max(most, madeInPass[spy.dumps])
	}
	listed := test.Must(list())(t)
	passes, spy.between = spy.dumps, nil

	after := slices.Sorted(slices.Values(test.Must(list())(t)))
	lasting := slices.DeleteFunc(slices.Clone(before), func(id uint32) bool {
		_, found := slices.BinarySearch(after, id)
		return !found
	})
	if lost, repeated := conntest.CountFaults(listed, lasting); lost+repeated > 0 {
		t.Errorf("the list lost %d objects and repeated %d", lost, repeated)
	}
	if len(listed) > len(before)+most {
		t.Errorf("%d passes listed %d objects, of %d at the start and at most %d made in a pass", passes, len(listed), len(before), most)
	}
	return passes
}

func TestListsWhileObjectsAreReplaced(t *testing.T) {
	listQPs := conntest.ListQPs((*rdmanl.Conn).QPs)
	for _, tt := range []struct {
		name    string
		kind    churn.Kind
		list    conntest.Lister
		onePass bool
	}{
		{"MRs", churn.MRs, listMRs, true},
		{"QPs", churn.QPs, listQPs, true},
		{"QPs without a port", churn.ResetQPs, listQPs, false},
	} {
		t.Run(tt.name, func(t *testing.T) {
			dev, spy := rdmatest.New(t), newListSpy(t)
			held := churn.New(t, dev, tt.kind, 1000)
			list := func() ([]uint32, error) { return tt.list(spy.conn, dev.Index) }
			n := len(test.Must(list())(t))

			// With a last message that is half full, a pass shows where the table ends.
			held.Add(t, spy.perMessage*5/2-n%spy.perMessage)
			if passes := listWhileReplacing(t, spy, held, list); (passes == 1) != tt.onePass {
				t.Errorf("the list took %d passes", passes)
			}
			// Fill the last message, so that one pass is not enough.
			held.Add(t, spy.perMessage/2)
			if listWhileReplacing(t, spy, held, list) == 1 {
				t.Error("a list whose last message is full took one pass, so this test proves little")
			}
		})
	}
}

// With the smallest receive buffer, the kernel drops most answers to a send of many gets.
func TestGetsOverflowTheReceiveBuffer(t *testing.T) {
	dev := rdmatest.New(t)
	held := churn.New(t, dev, churn.MRs, 1200)
	const path = "/proc/sys/net/core/rmem_default"
	usual := test.Must(os.ReadFile(path))(t)
	test.Check(t, os.WriteFile(path, []byte("8192"), 0))
	t.Cleanup(func() { test.Check(t, os.WriteFile(path, usual, 0)) })

	spy := newListSpy(t)
	listWhileReplacing(t, spy, held, func() ([]uint32, error) { return listMRs(spy.conn, dev.Index) })
	if spy.overflows == 0 {
		t.Error("no answer was dropped, so this test proves nothing")
	}
}
