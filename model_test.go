package rdmanl_test

import (
	"errors"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/test"
)

// modelListers return the IDs that the kernel files the objects under.
var modelListers = map[modelKind]lister{
	modelCQs: listCQs(collected((*rdmanl.Conn).CQsSeq)),
	modelQPs: func(c *rdmanl.Conn, _ uint32) ([]uint32, error) {
		all, err := c.QPs(rdmanl.QPReq{})
		return idsOf(all, func(qp rdmanl.QP) uint32 { return qp.QPN | qp.Port<<24 }), err
	},
	modelSRQs: func(c *rdmanl.Conn, _ uint32) ([]uint32, error) {
		all, err := c.SRQs(rdmanl.SRQReq{})
		return idsOf(all, func(srq rdmanl.SRQ) uint32 { return srq.ID }), err
	},
	modelDevices: func(c *rdmanl.Conn, _ uint32) ([]uint32, error) {
		all, err := c.Devices()
		return idsOf(all, func(dev rdmanl.Device) uint32 { return dev.Index }), err
	},
}

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

// newModel makes a kernel whose objects are dense, sparse or far apart.
func newModel(seed uint64, kind modelKind, quiet bool) *modelKernel {
	random := rand.New(rand.NewPCG(seed, uint64(kind.cmd)))
	k := &modelKernel{modelKind: kind, random: random, starved: pick(random, 0, 0, 0.1)}
	n := random.IntN(pick(random, 3, 60, 400, 2500))
	switch kind {
	case modelDevices:
		n %= 40
	case modelSRQs:
		n %= 400
	}
	spread, hiding := pick(random, 1, 3, 5000), kind == modelQPs && random.IntN(2) == 0
	id := uint32(2 + random.IntN(spread))
	if kind != modelQPs {
		id = pick(random, 0, id, 1<<32-1-uint32(n*spread))
	}
	for range n {
		o := modelObject{id: id, size: 60 + random.IntN(40), hidden: hiding && random.IntN(5) == 0}
		if kind == modelSRQs && random.IntN(20) == 0 {
			// Under churn an oversized last entry is the documented limit.
			o.size = random.IntN(map[bool]int{true: 30_000, false: 250}[quiet])
		}
		k.objects = append(k.objects, o)
		id += 1 + uint32(random.IntN(spread))
	}
	if kind == modelQPs {
		twoPorts := []uint32{1 << 24, 1<<24 | 1, 2 << 24, 2<<24 | 1}
		mlx4 := []uint32{1<<24 | 1, 1<<24 | 0x44, 2<<24 | 1, 2<<24 | 0x45} // Second GSI QPs, for RoCE v2.
		for _, id := range pick(random, nil, []uint32{1<<24 | 1}, twoPorts, mlx4) {
			k.objects = append(k.objects, modelObject{id: id, size: 60})
		}
	}
	return k
}

func (k *modelKernel) shown() (ids []uint32) {
	for _, o := range k.objects {
		if !o.hidden {
			ids = append(ids, o.id)
		}
	}
	return ids
}

// churn destroys and makes objects at random places between messages. It
// returns the IDs that a list may hold, and those that have gone.
func (k *modelKernel) churn(chance float64, burst int) (allowed, gone map[uint32]bool) {
	allowed, gone = map[uint32]bool{}, map[uint32]bool{}
	for _, id := range k.shown() {
		allowed[id] = true
	}
	k.between = func() {
		for range burst {
			if k.random.Float64() >= chance || len(k.objects) == 0 {
				continue
			}
			i := k.random.IntN(len(k.objects))
			near := k.objects[i].id + 1
			_, taken := k.find(near)
			// The kernel does not give a new device the index of an old one.
			taken = taken || k.modelKind == modelDevices && gone[near]
			if k.random.IntN(3) > 0 {
				gone[k.objects[i].id] = true
				k.objects = slices.Delete(k.objects, i, i+1)
			} else if !taken && near > 0 && near < 1<<24 {
				allowed[near] = true
				k.objects = slices.Insert(k.objects, i+1, modelObject{id: near, size: 60})
			}
		}
	}
	return allowed, gone
}

func TestModelQuiet(t *testing.T) {
	for kind, list := range modelListers {
		for seed := range test.Scale[uint64](150, 10_000) {
			k := newModel(seed, kind, true)
			k.maxSockets = pick(k.random, 0, 0, 1)
			c := openOn(t, k)
			for range 2 { // A new socket, and a used one.
				got, err := list(c, 0)
				if err != nil || !slices.Equal(got, k.shown()) {
					t.Fatalf("command %d, seed %d: listed %d of %d objects, with the error %v", kind.cmd, seed, len(got), len(k.shown()), err)
				}
			}
			test.Check(t, c.Close())
			wantEqual(t, "open sockets", k.sockets, 0)
		}
	}
}

func TestModelChurn(t *testing.T) {
	for kind, list := range modelListers {
		lists, incomplete := test.Scale[uint64](300, 20_000), uint64(0)
		for seed := range lists {
			k := newModel(seed, kind, false)
			c := openOn(t, k)
			if k.random.IntN(2) == 0 {
				_, err := c.Device(rdmanl.DeviceReq{})
				test.Check(t, err)
			}
			before := k.shown()
			chance, burst := pick(k.random, 0.1, 0.5, 1), pick(k.random, 1, 5)
			if kind == modelDevices {
				chance, burst = pick(k.random, 0.01, 0.05), 1 // Each device is a message.
			}
			allowed, gone := k.churn(chance, burst)
			got, err := list(c, 0)
			lost, repeated := judge(got, slices.DeleteFunc(before, func(id uint32) bool { return gone[id] }))
			switch {
			case repeated > 0, slices.ContainsFunc(got, func(id uint32) bool { return !allowed[id] }):
				t.Fatalf("command %d, seed %d: the list repeats or invents objects", kind.cmd, seed)
			case kind != modelCQs && !slices.IsSorted(got):
				t.Fatalf("command %d, seed %d: the list is out of order", kind.cmd, seed)
			case errors.Is(err, rdmanl.ErrIncomplete):
				incomplete++
			case err != nil || lost > 0:
				t.Fatalf("command %d, seed %d: lost %d objects, with the error %v", kind.cmd, seed, lost, err)
			}
			test.Check(t, c.Close())
		}
		if t.Logf("command %d: %d of %d lists were incomplete", kind.cmd, incomplete, lists); incomplete*1000 > lists {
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
		{"wide gaps", 500, 2, 0},
	} {
		k := &modelKernel{modelKind: modelQPs, random: rand.New(rand.NewPCG(1, 1))}
		for i := range uint32(5000) {
			k.objects = append(k.objects, modelObject{id: 16 + i*tt.step, size: 70})
		}
		k.objects = append(k.objects, modelObject{id: 2<<24 | 1})
		_, err := openOn(t, k).QPs(rdmanl.QPReq{})
		test.Check(t, err)
		if k.dumps != tt.dumps || k.gets > tt.gets {
			t.Errorf("%s: %d dumps and %d gets, want %d and at most %d", tt.name, k.dumps, k.gets, tt.dumps, tt.gets)
		}
	}
}

func TestModelEndlessChurn(t *testing.T) {
	k := &modelKernel{modelKind: modelDevices, random: rand.New(rand.NewPCG(1, 1))}
	k.objects = []modelObject{{id: 0}, {id: 2}, {id: 4}, {id: 6}}
	k.between = func() { // The last device is replaced between any two messages.
		k.objects[3].id += 2
	}
	got, err := modelListers[modelDevices](openOn(t, k), 0)
	wantError(t, err, rdmanl.ErrIncomplete, "came and went too fast")
	wantEqual(t, "the lasting devices", got[:3], []uint32{0, 2, 4})
}

// A new socket's first message is small. If it ends at a wide gap, and the list
// never stands still, only a pass with another first message can settle it.
func TestModelWideGapAtTheFirstSeam(t *testing.T) {
	for old := range uint32(80) {
		k := &modelKernel{modelKind: modelCQs, random: rand.New(rand.NewPCG(1, 1))}
		for id := range old + 400 {
			k.objects = append(k.objects, modelObject{id: id + 100_000*min(id/max(old, 1), 1), size: 60})
		}
		k.between = func() { k.objects = k.objects[:len(k.objects)-1] }
		_, err := modelListers[modelCQs](openOn(t, k), 0)
		if err != nil || k.dumps > 3 {
			t.Fatalf("with %d objects before the gap: %d dumps, and the error %v", old, k.dumps, err)
		}
	}
}

// An ID that goes and is made again looks as if it had survived.
func TestModelReusedIDs(t *testing.T) {
	for seed := range uint64(300) {
		k := &modelKernel{modelKind: modelCQs, random: rand.New(rand.NewPCG(seed, 1)), maxSockets: 1}
		for id := range uint32(600) {
			k.objects = append(k.objects, modelObject{id: id, size: 60})
		}
		all := k.objects
		k.between = func() { k.objects = all[k.random.IntN(2):] }
		got, err := modelListers[modelCQs](openOn(t, k), 0)
		if lost, _ := judge(got, idsOf(all[1:], func(o modelObject) uint32 { return o.id })); lost > 0 && err == nil {
			t.Fatalf("seed %d: lost %d objects, with no error", seed, lost)
		}
	}
}

func TestModelEndlessDumpOnTheOnlySocket(t *testing.T) {
	k := &modelKernel{modelKind: modelSRQs, random: rand.New(rand.NewPCG(1, 1)), maxSockets: 1}
	k.objects = []modelObject{{id: 0, size: 33_000}, {id: 1}}
	c := openOn(t, k)
	_, err := c.SRQs(rdmanl.SRQReq{})
	wantError(t, err, rdmanl.ErrIncomplete, "too large")
	_, err = c.Device(rdmanl.DeviceReq{})
	test.Check(t, err)

	k.objects = k.objects[1:]
	srqs, err := c.SRQs(rdmanl.SRQReq{})
	test.Check(t, err)
	wantEqual(t, "the SRQs, once the large one has gone", srqs, []rdmanl.SRQ{{ID: 1}})
}
