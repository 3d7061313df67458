//go:build linux && integration && adapter

package inventory_test

import (
	"errors"
	"os"
	"slices"
	"testing"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/internal/test/adaptertest"
	"github.com/rdmanl/rdmanl/internal/test/guest"
	"github.com/rdmanl/rdmanl/inventory"
	"github.com/rdmanl/rdmanl/rdmatest"
)

func TestAdapterUsableGIDs(t *testing.T) {
	for model, want := range map[rdmatest.Model]inventory.GIDType{
		rdmatest.MLX5InfiniBand: inventory.GIDTypeInfiniBand, rdmatest.EFA: "", rdmatest.MLX5RoCE: inventory.GIDTypeRoCEv2,
	} {
		card, h := adaptertest.NewCard(t, model), openHost(t, inventory.Config{})
		test.Eventually(t, card.Name+" has a usable GID of the best type", func() bool {
			usable := inventory.UsableGIDs(test.Must(h.GIDs(t.Context(), card.Name, 1))(t))
			return len(usable) > 0 && usable[0].Type == want
		})
	}
}

// The other tests in this file run on the test adapter's imitation of NVIDIA's OFED.

func TestOFEDSharedDevice(t *testing.T) {
	if checkedForParent(t) {
		return
	}
	addLinks(t, "d0 up type dummy", "d1 up type dummy")
	addRXE(t, "d0", "d1")
	host, p, twin := openHost(t, inventory.Config{}), newPod(t), newPod(t)
	p.add("bare", "link d0 type macvlan")
	for pod, lower := range map[*pod]string{p: "d0", twin: "d1"} {
		pod.add("net1", "link "+lower+" type macvlan")
		pod.ip("link set net1 addrgenmode none")
		pod.ip("link set net1 up")
		pod.ip("address add 192.0.2.1/32 dev net1")
		awaitGID(t, host, "on_"+lower, "net1", "192.0.2.1")
	}
	own := slices.DeleteFunc(test.Must(host.GIDs(t.Context(), "on_d0", 1))(t), func(g inventory.GID) bool { return g.Netdev != "net1" })

	own[0].Usable = inventory.Usable // in the pod

	adaptertest.HideForeignGIDs(t)
	fails(t, test.ErrOf(host.RoCEv2Index(t.Context(), "on_d0", 1, address("192.0.2.1"))), os.ErrNotExist)
	var inside *inventory.Host
	p.run(func() { inside = openHost(t, inventory.Config{}) })
	for _, h := range []*inventory.Host{openHost(t, p.config()), inside} {
		test.Equal(t, "GIDs", slices.Equal(test.Must(h.GIDs(t.Context(), "on_d0", 1))(t), own), true)
		test.Equal(t, "PartGIDs", slices.Equal(snapshot(t, h.WithParts(inventory.PartGIDs))[0].Ports[0].GIDs, own), true)
		test.Equal(t, "RoCEv2Index", test.Must(h.RoCEv2Index(t.Context(), "on_d0", 1, address("192.0.2.1")))(t), own[0].Index)
		answers{"net1": "on_d0", "lo": miss}.check(t, h)
		_, err := h.Find(t.Context(), "bare")
		fails(t, err, rdmanl.ErrIncomplete)
		fails(t, err, errors.ErrUnsupported)
	}
	wantUsable(t, "in the pod", p.config(), "on_d0", true)
	wantUsable(t, "on another pod's device", p.config(), "on_d1", false)
	answers{"net1": "on_d0", "bare": refused}.checkAsNobody(p)
}

func TestOFEDCardInAPod(t *testing.T) {
	rdmatest.ExclusiveMode(t)
	card, p := rdmatest.NewCard(t, rdmatest.MLX5RoCE), guest.NewPod(t)
	moveCard(t, card, p.NetNS, "")
	adaptertest.HideForeignGIDs(t)
	h := openHost(t, inventory.Config{AllNamespaces: true})
	test.Eventually(t, "the pod's default GID", func() bool {
		gids := test.Must(h.GIDs(t.Context(), card.Name, 1))(t)
		return len(gids) > 0 && gids[0].Index == 0 && gids[0].Netdev == "net1"
	})
}
