//go:build linux && integration && adapter

package inventory_test

// These tests run on a real kernel, with the test driver's imitations of real cards.

import (
	"testing"

	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/internal/test/adaptertest"
	"github.com/rdmanl/rdmanl/internal/test/guest"
	"github.com/rdmanl/rdmanl/inventory"
	"github.com/rdmanl/rdmanl/rdmatest"
)

func TestAdapterPodsNetdevHasAMembersName(t *testing.T) {
	addBond(t, "balance-xor")
	addRXE(t, "m0")
	card, p := rdmatest.NewCard(t, rdmatest.MLX5RoCE), newPod(t)
	guest.IP(t, "link set "+card.Netdev+" netns "+p.path+" name m1 up")
	h := openHost(t, inventory.Config{})
	test.Eventually(t, "the card's first GID names m1", func() bool {
		gids, _ := h.GIDs(t.Context(), card.Name, 1)
		return len(gids) > 0 && gids[0].Netdev == "m1"
	})
	wantLink(t, "m0", "30"+allUp)
}

func TestAdapterMatchNetdevFindsNoSharedCard(t *testing.T) {
	switchdev, ib, p := adaptertest.NewCard(t, adaptertest.MLX5Switchdev), adaptertest.NewCard(t, rdmatest.MLX5InfiniBand), newPod(t)
	guest.IP(t, "link set "+ib.AddPartition(t, 0x8001)+" netns "+p.path+" name net1")
	uplink, representor := switchdev.Netdevs[0], switchdev.Netdevs[1]
	answers{uplink: switchdev.Name, representor: miss, ib.Netdev: ib.Name}.check(t, openHost(t, inventory.Config{}).WithMatch(inventory.MatchNetdev))
	answers{"net1": miss}.check(t, openHost(t, p.config()).WithMatch(inventory.MatchNetdev))
}
