// Package churn keeps a number of objects alive on a real device, and replaces them
// at random.
package churn

import (
	"io"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/rdmatest"
	"github.com/rdmanl/rdmanl/verbs"
)

// A Kind is a kind of object.
type Kind uint8

// The kinds of object.
const (
	MRs      Kind = iota
	QPs           // in the INIT state, and so on a port
	ResetQPs      // on no port, so that a single get cannot describe them
)

// Objects is a set of objects of one kind on one device. They are destroyed when the
// test ends.
type Objects struct {
	create func() (io.Closer, error)
	alive  []io.Closer
	random *rand.Rand
	made   atomic.Int64
}

// New makes n objects.
func New(tb testing.TB, dev *rdmatest.Device, kind Kind, n int) *Objects {
	tb.Helper()
	c := test.Must(verbs.OpenIndex(dev.Index))(tb)
	tb.Cleanup(func() { test.Check(tb, c.Close()) })
	pd, cq := test.Must(c.AllocPD())(tb), test.Must(c.CreateCQ(1))(tb)
	buf := make([]byte, 64)
	o := &Objects{random: rand.New(rand.NewPCG(1, 1))}
	o.create = func() (io.Closer, error) {
		defer o.made.Add(1)
		if kind == MRs {
			return pd.RegisterMR(buf, verbs.AccessLocalWrite)
		}
		qp, err := pd.CreateQP(verbs.QPConfig{SendCQ: cq, RecvCQ: cq, MaxSend: 1, MaxRecv: 1})
		if err == nil && kind == QPs {
			err = qp.Modify(verbs.QPAttr{State: rdmanl.QPStateInit})
		}
		return qp, err
	}
	o.Add(tb, n)
	return o
}

// Add makes n more objects.
func (o *Objects) Add(tb testing.TB, n int) {
	tb.Helper()
	for range n {
		o.alive = append(o.alive, test.Must(o.create())(tb))
	}
}

// Made returns how many objects have been made in all. Any goroutine may call it.
func (o *Objects) Made() int { return int(o.made.Load()) }

// Replace destroys one object and makes another.
func (o *Objects) Replace() (err error) {
	i := o.random.IntN(len(o.alive))
	if err := o.alive[i].Close(); err != nil {
		return err
	}
	o.alive[i], err = o.create()
	return err
}

// ReplaceEvery calls Replace on a goroutine until the test ends. If it falls behind,
// it makes the missed calls at once, so that the rate holds on average.
func (o *Objects) ReplaceEvery(tb testing.TB, interval time.Duration) {
	var wg sync.WaitGroup
	tb.Cleanup(wg.Wait)
	ctx := tb.Context()
	wg.Go(func() {
		for next := time.Now(); ctx.Err() == nil; next = next.Add(interval) {
			time.Sleep(time.Until(next))
			if err := o.Replace(); err != nil {
				tb.Error(err)
				return
			}
		}
	})
}
