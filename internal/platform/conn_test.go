//go:build linux

package platform

import (
	"errors"
	"math"
	"testing"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/rdmatest"
)

// A list for port 1 reads every QP, but yields none of those that have no port
// yet. So does a later pass of any list.
func TestListStepsWhileItYieldsNothing(t *testing.T) {
	dev := rdmatest.New(t)
	ns := test.Must(Real("").Namespace(0))(t)
	defer ns.Close()
	k := test.Must(ns.DialRDMA())(t)
	defer k.Close()
	errStop := errors.New("stop")
	list := func(allowed int) (steps, yielded int, _ error) {
		view := k.WithStep(func() error {
			if steps++; steps > allowed {
				return errStop
			}
			return nil
		})
		for _, err := range view.QPsSeq(rdmanl.QPReq{DevIndex: dev.Index, PortIndex: 1}) {
			if err != nil {
				return steps, yielded, err
			}
			yielded++
		}
		return steps, yielded, nil
	}
	stepsWhenEmpty, yieldedWhenEmpty, err := list(math.MaxInt)
	test.Check(t, err)
	dev.Hold(t, rdmatest.QPs, 2000)
	steps, yielded, err := list(math.MaxInt)
	test.Check(t, err)
	test.Equal(t, "QPs yielded", yielded, yieldedWhenEmpty)
	if steps < stepsWhenEmpty+3 {
		t.Fatalf("%d steps for several more datagrams, and %d without them", steps, stepsWhenEmpty)
	}
	_, _, err = list(steps - 2)
	test.ErrorIs(t, "a list whose step fails", err, errStop)
}
