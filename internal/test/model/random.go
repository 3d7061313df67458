package model

import (
	"math/rand/v2"
	"slices"
	"syscall"
)

// Pick returns one of choices.
func Pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

// NewRandom makes a kernel whose objects are dense, sparse or far apart.
func NewRandom(seed uint64, kind Kind, quiet bool) *Kernel {
	random := rand.New(rand.NewPCG(seed, uint64(kind.Cmd)))
	k := &Kernel{Kind: kind, Random: random, Starved: Pick(random, 0, 0, 0.1), MaxQueued: Pick(random, 0, 0, 0, 5)}
	n := random.IntN(Pick(random, 3, 60, 400, 2500))
	switch kind {
	case Devices:
		n %= 40
	case SRQs:
		n %= 400
	}
	spread, hiding := Pick(random, 1, 3, 5000), kind == QPs && random.IntN(2) == 0
	id := uint32(2 + random.IntN(spread))
	if kind != QPs {
		id = Pick(random, 0, id, 1<<32-1-uint32(n*spread))
	}
	onPorts := Pick(random, []uint32{1}, []uint32{1, 2}, []uint32{0, 1, 2}, []uint32{0})
	getErrnos := Pick(random, []syscall.Errno{0}, []syscall.Errno{0, 0, 0, syscall.EIO, syscall.EINVAL, syscall.EINTR})
	for range n {
		o := Object{
			ID: id, Size: 60 + random.IntN(40), Hidden: hiding && random.IntN(5) == 0,
			Port: Pick(random, onPorts...), GetErrno: Pick(random, getErrnos...),
		}
		if kind == SRQs && random.IntN(20) == 0 {
			// Under churn an oversized last entry is the documented limit.
			o.Size = random.IntN(map[bool]int{true: 30_000, false: 250}[quiet])
		}
		k.Objects = append(k.Objects, o)
		id += 1 + uint32(random.IntN(spread))
	}
	if kind == QPs {
		twoPorts := []uint32{1 << 24, 1<<24 | 1, 2 << 24, 2<<24 | 1}
		mlx4 := []uint32{1<<24 | 1, 1<<24 | 0x44, 2<<24 | 1, 2<<24 | 0x45} // Second GSI QPs, for RoCE v2.
		for _, id := range Pick(random, nil, []uint32{1<<24 | 1}, twoPorts, mlx4) {
			k.Objects = append(k.Objects, Object{ID: id, Size: 60})
		}
	}
	return k
}

// Shown returns the IDs of the objects that a dump shows.
func (k *Kernel) Shown() (ids []uint32) {
	for _, o := range k.Objects {
		if !o.Hidden {
			ids = append(ids, o.ID)
		}
	}
	return ids
}

// Churn destroys and makes objects at random places between messages, and before gets.
// It returns the IDs that a list may hold, and those that have gone.
func (k *Kernel) Churn(chance float64, burst int) (allowed, gone map[uint32]bool) {
	allowed, gone = map[uint32]bool{}, map[uint32]bool{}
	for _, id := range k.Shown() {
		allowed[id] = true
	}
	k.Between = func() {
		for range burst {
			if k.Random.Float64() >= chance || len(k.Objects) == 0 {
				continue
			}
			i := k.Random.IntN(len(k.Objects))
			near := k.Objects[i].ID + 1
			_, taken := k.find(near)
			// The kernel does not give a new device the index of an old one.
			taken = taken || k.Kind == Devices && gone[near]
			if k.Random.IntN(3) > 0 {
				gone[k.Objects[i].ID] = true
				k.Objects = slices.Delete(k.Objects, i, i+1)
			} else if !taken && near > 0 && near < 1<<24 {
				allowed[near] = true
				k.Objects = slices.Insert(k.Objects, i+1, Object{ID: near, Size: 60, Port: k.Random.Uint32N(ports + 1)})
			}
		}
	}
	k.BeforeGets = k.Between
	return allowed, gone
}

// NewDense makes a kernel with n objects whose IDs are consecutive. QPs are on port 1.
func NewDense(seed uint64, kind Kind, n uint32) *Kernel {
	k := &Kernel{Kind: kind, Random: rand.New(rand.NewPCG(seed, uint64(kind.Cmd)))}
	for i := range n {
		k.Objects = append(k.Objects, Object{ID: 16 + i, Size: 60, Port: 1})
	}
	return k
}

// Replace gives a random object another ID, and returns the old one. The new ID must
// be free.
func (k *Kernel) Replace(id uint32) (old uint32) {
	i := k.Random.IntN(len(k.Objects))
	o := k.Objects[i]
	k.Objects = slices.Delete(k.Objects, i, i+1)
	old, o.ID = o.ID, id
	i, _ = k.find(id)
	k.Objects = slices.Insert(k.Objects, i, o)
	return old
}
