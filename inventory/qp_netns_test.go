//go:build linux && integration && adapter

package inventory_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/internal/test/adaptertest"
	"github.com/rdmanl/rdmanl/internal/test/guest"
	"github.com/rdmanl/rdmanl/inventory"
	"github.com/rdmanl/rdmanl/rdmatest"
)

func TestQPsOfAllNamespaces(t *testing.T) {
	const qpn = 0x1000
	rdmatest.ExclusiveMode(t)
	stays, moves := adaptertest.NewCard(t, rdmatest.EFA), adaptertest.NewCard(t, rdmatest.EFA)
	p := guest.NewPod(t)
	guest.JoinCgroup(t, p.PID, guest.PodCgroup(somePod, sandbox))
	guest.Move(t, moves.Index, p.NetNS, "")
	stays.AddQPs(t, adaptertest.QPs{First: qpn, Count: 1, Stride: 1, Port: 1, User: true})
	moves.AddQPs(t, adaptertest.QPs{First: qpn, Count: 1, Stride: 1, Port: 1, PID: p.PID})

	plain := openHost(t, inventory.Config{})
	var got []string
	for qp, err := range openHost(t, inventory.Config{AllNamespaces: true}).QPs(t.Context()) {
		test.Check(t, err)
		if qp.QPN == qpn {
			got = append(got, fmt.Sprint(qp.DeviceName, " ", inodeOf(qp.NetNS), " ", qp.Owner.PodUID))
		}
		// The loop does not keep the pod's namespace alive.
		p.Stop()
		test.Eventually(t, "the card to come home", func() bool { return slices.Contains(names(snapshot(t, plain)), moves.Name) })
	}
	test.Equal(t, "QPs", got, []string{stays.Name + " 0 ", fmt.Sprint(moves.Name, " ", p.Inode, " ", somePod)})
}
