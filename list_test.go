package rdmanl_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"syscall"
	"testing"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/internal/test/conntest"
	"github.com/rdmanl/rdmanl/internal/test/model"
	"github.com/rdmanl/rdmanl/internal/wire"
)

// modelListers return the IDs that the kernel files the objects under.
var modelListers = map[model.Kind]conntest.Lister{
	model.CQs: conntest.ListCQs(conntest.Collected((*rdmanl.Conn).CQsSeq)),
	model.QPs: func(c *rdmanl.Conn, _ uint32) ([]uint32, error) {
		all, err := c.QPs(rdmanl.QPReq{})
		return conntest.IDs(all, func(qp rdmanl.QP) uint32 {
			if rdmanl.QPType(qp.Type) <= rdmanl.QPTypeGSI {
				return qp.QPN | qp.Port<<24
			}
			return qp.QPN
		}), err
	},
	model.SRQs: func(c *rdmanl.Conn, _ uint32) ([]uint32, error) {
		all, err := c.SRQs(rdmanl.SRQReq{})
		return conntest.IDs(all, func(srq rdmanl.SRQ) uint32 { return srq.ID }), err
	},
	model.Devices: func(c *rdmanl.Conn, _ uint32) ([]uint32, error) {
		all, err := c.Devices()
		return conntest.IDs(all, func(dev rdmanl.Device) uint32 { return dev.Index }), err
	},
}

func TestModelQuiet(t *testing.T) {
	for kind, list := range modelListers {
		for seed := range test.Scale[uint64](150, 10_000) {
			k := model.NewRandom(seed, kind, true)
			k.MaxSockets = model.Pick(k.Random, 0, 0, 1)
			c := conntest.Open(t, k)
			for range 2 { // A new socket, and a used one.
				got, err := list(c, 0)
				if err != nil || !slices.Equal(got, k.Shown()) {
					t.Fatalf("command %d, seed %d: listed %d of %d objects, with the error %v", kind.Cmd, seed, len(got), len(k.Shown()), err)
				}
			}
			test.Check(t, c.Close())
			test.Equal(t, "open sockets", k.Sockets, 0)
		}
	}
}

func TestModelChurn(t *testing.T) {
	for kind, list := range modelListers {
		lists, incomplete := test.Scale[uint64](300, 20_000), uint64(0)
		for seed := range lists {
			k := model.NewRandom(seed, kind, false)
			c := conntest.Open(t, k)
			if k.Random.IntN(2) == 0 {
				_, err := c.Device(rdmanl.DeviceReq{})
				test.Check(t, err)
			}
			before := k.Shown()
			chance, burst := model.Pick(k.Random, 0.1, 0.5, 1), model.Pick(k.Random, 1, 5)
			if kind == model.Devices {
				chance, burst = model.Pick(k.Random, 0.01, 0.05), 1 // Each device is a message.
			}
			allowed, gone := k.Churn(chance, burst)
			got, err := list(c, 0)
			lost, repeated := conntest.CountFaults(got, slices.DeleteFunc(before, func(id uint32) bool { return gone[id] }))
			switch {
			case repeated > 0, slices.ContainsFunc(got, func(id uint32) bool { return !allowed[id] }):
				t.Fatalf("command %d, seed %d: the list repeats or invents objects", kind.Cmd, seed)
			case kind != model.CQs && !slices.IsSorted(got):
				t.Fatalf("command %d, seed %d: the list is out of order", kind.Cmd, seed)
			case errors.Is(err, rdmanl.ErrIncomplete):
				incomplete++
			case err != nil || lost > 0:
				t.Fatalf("command %d, seed %d: lost %d objects, with the error %v", kind.Cmd, seed, lost, err)
			}
			test.Check(t, c.Close())
		}
		if t.Logf("command %d: %d of %d lists were incomplete", kind.Cmd, incomplete, lists); incomplete*1000 > lists {
			t.Fail()
		}
	}
}

// TestModelCost pins the work that a quiet list takes.
func TestModelCost(t *testing.T) {
	for _, tt := range []struct {
		name        string
		step        uint32
		dumps, gets int
	}{
		{"consecutive", 1, 1, 16},
		{"narrow gaps", 2, 1, 30},
		{"wide gaps", 500, 2, 40},
	} {
		k := &model.Kernel{Kind: model.QPs, Random: rand.New(rand.NewPCG(1, 1))}
		for i := range uint32(5000) {
			k.Objects = append(k.Objects, model.Object{ID: 16 + i*tt.step, Size: 70})
		}
		k.Objects = append(k.Objects, model.Object{ID: 2<<24 | 1})
		_, err := conntest.Open(t, k).QPs(rdmanl.QPReq{})
		test.Check(t, err)
		if k.Dumps != tt.dumps || k.Gets > tt.gets {
			t.Errorf("%s: %d dumps and %d gets, want %d and at most %d", tt.name, k.Dumps, k.Gets, tt.dumps, tt.gets)
		}
	}
}

func TestModelEndlessChurn(t *testing.T) {
	k := &model.Kernel{Kind: model.Devices, Random: rand.New(rand.NewPCG(1, 1))}
	k.Objects = []model.Object{{ID: 0}, {ID: 2}, {ID: 4}, {ID: 6}}
	k.Between = func() { // The last device is replaced between any two messages.
		k.Objects[3].ID += 2
	}
	got, err := modelListers[model.Devices](conntest.Open(t, k), 0)
	conntest.WantError(t, err, rdmanl.ErrIncomplete, "came and went too fast")
	test.Equal(t, "the lasting devices", got[:3], []uint32{0, 2, 4})
}

// A new socket's first message is small. If it ends at a wide gap, and the list
// never stands still, only a pass with another first message can settle it.
func TestModelWideGapAtTheFirstSeam(t *testing.T) {
	for old := range uint32(80) {
		k := &model.Kernel{Kind: model.CQs, Random: rand.New(rand.NewPCG(1, 1))}
		for id := range old + 400 {
			k.Objects = append(k.Objects, model.Object{ID: id + 100_000*min(id/max(old, 1), 1), Size: 60})
		}
		k.Between = func() { k.Objects = k.Objects[:len(k.Objects)-1] }
		_, err := modelListers[model.CQs](conntest.Open(t, k), 0)
		if err != nil || k.Dumps > 3 {
			t.Fatalf("with %d objects before the gap: %d dumps, and the error %v", old, k.Dumps, err)
		}
	}
}

// An ID that goes and is made again looks as if it had survived.
func TestModelReusedIDs(t *testing.T) {
	for seed := range uint64(300) {
		k := &model.Kernel{Kind: model.CQs, Random: rand.New(rand.NewPCG(seed, 1)), MaxSockets: 1}
		for id := range uint32(600) {
			k.Objects = append(k.Objects, model.Object{ID: id, Size: 60})
		}
		all := k.Objects
		k.Between = func() { k.Objects = all[k.Random.IntN(2):] }
		got, err := modelListers[model.CQs](conntest.Open(t, k), 0)
		if lost, _ := conntest.CountFaults(got, conntest.IDs(all[1:], func(o model.Object) uint32 { return o.ID })); lost > 0 && err == nil {
			t.Fatalf("seed %d: lost %d objects, with no error", seed, lost)
		}
	}
}

func TestModelEndlessDumpOnTheOnlySocket(t *testing.T) {
	k := &model.Kernel{Kind: model.SRQs, Random: rand.New(rand.NewPCG(1, 1)), MaxSockets: 1}
	k.Objects = []model.Object{{ID: 0, Size: 33_000}, {ID: 1}}
	c := conntest.Open(t, k)
	_, err := c.SRQs(rdmanl.SRQReq{})
	conntest.WantError(t, err, rdmanl.ErrIncomplete, "too large")
	_, err = c.Device(rdmanl.DeviceReq{})
	test.Check(t, err)

	k.Objects = k.Objects[1:]
	srqs, err := c.SRQs(rdmanl.SRQReq{})
	test.Check(t, err)
	test.Equal(t, "the SRQs, once the large one has gone", srqs, []rdmanl.SRQ{{ID: 1}})
}

func TestErrorAfterGoodMessages(t *testing.T) {
	const cqTable, cqEntry, cqn, ackTLVs = 35, 36, 61, 0x200
	dump := append(reply(wire.Nest(cqTable, wire.Nest(cqEntry, wire.U32(cqn, 7)))),
		wire.Message{Type: wire.TypeDone, Flags: ackTLVs, Payload: append(wire.ErrorCode(syscall.EIO), wire.JoinAttrs(wire.U32(2, 0), wire.String(1, "no\nluck"))...)})
	all, err := answering(t, dump).CQs(rdmanl.CQReq{})
	conntest.WantError(t, err, rdmanl.ErrIncomplete, `(the kernel says "no\nluck")`)
	test.ErrorIs(t, "the driver's errno", err, syscall.EIO)
	test.Equal(t, "the CQs", all, []rdmanl.CQ{{ID: 7}})
}

func TestEndlessRawDump(t *testing.T) {
	const qpTable, qpEntry, raw = 19, 20, 85
	dump := reply(wire.Nest(qpTable, wire.Nest(qpEntry, wire.Attr{Type: raw, Value: []byte{1}})))
	for range 100 {
		dump = append(dump, reply(wire.Nest(qpTable))...)
	}
	all, err := answering(t, dump).RawQPs(rdmanl.QPReq{})
	conntest.WantError(t, err, rdmanl.ErrIncomplete, "one raw QP is too large")
	test.Equal(t, "the entries", all, [][]byte{{1}})
}

func TestIteratorStops(t *testing.T) {
	k := &model.Kernel{Kind: model.CQs, Random: rand.New(rand.NewPCG(1, 1))}
	for id := range uint32(5000) {
		k.Objects = append(k.Objects, model.Object{ID: id, Size: 60})
	}
	messages := 0
	k.Between = func() { messages++ }
	c := conntest.Open(t, k)
	for _, err := range c.CQsSeq(rdmanl.CQReq{}) {
		test.Check(t, err)
		break
	}
	test.Equal(t, "messages built for a loop that broke at once", messages, 2)

	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var results []error
	for _, err := range c.WithContext(ctx).CQsSeq(rdmanl.CQReq{}) {
		results = append(results, err)
		cancel()
	}
	test.Equal(t, "turns of a loop that cancelled at once", len(results), 2)
	conntest.WantError(t, results[1], context.Canceled, "list CQs of device 0")

	all, err := c.CQs(rdmanl.CQReq{})
	test.Check(t, err)
	test.Equal(t, "CQs afterwards", len(all), 5000)
	test.Equal(t, "open sockets", k.Sockets, 1)
}

// The bytes here are built by hand. The last device is replaced in every pass.
func TestDeviceByNameInAnIncompleteList(t *testing.T) {
	var dumps [][]wire.Message
	for pass := range uint32(64) {
		dumps = append(dumps, slices.Concat(
			reply(wire.U32(1, 7), wire.String(2, "lasting")), reply(wire.U32(1, 10+2*pass), wire.String(2, "fleeting")),
			[]wire.Message{{Type: wire.TypeDone, Payload: wire.ErrorCode(0)}}))
	}
	test.Equal(t, "the index", test.Must(answering(t, dumps...).DeviceByName("lasting"))(t).Index, 7)
	_, err := answering(t, dumps...).DeviceByName("other")
	conntest.WantError(t, err, rdmanl.ErrIncomplete, "list devices")
}
