//go:build linux && integration

package inventory_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"testing"

	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/internal/test/guest"
	"github.com/rdmanl/rdmanl/inventory"
)

// usabilities gives on_d0's entries, best first and then the unknown ones, as "address netdev usability".
// It checks that a snapshot, GIDTable and RoCEv2Index agree with Host.GIDs.
func usabilities(t *testing.T, config inventory.Config) (entries []string) {
	t.Helper()
	h := openHost(t, config)
	gids := test.Must(h.GIDs(t.Context(), "on_d0", 1))(t)
	test.Equal(t, "PartGIDs", fmt.Sprint(readParts(t, config, "on_d0", inventory.PartGIDs).Ports[0].GIDs), fmt.Sprint(gids))
	for _, g := range inventory.UsableGIDs(gids) {
		test.Equal(t, "RoCEv2Index", test.Must(h.RoCEv2Index(t.Context(), "on_d0", 1, g.Addr))(t), g.Index)
		entries = append(entries, fmt.Sprint(g.Addr.Unmap(), " ", g.Netdev, " ", g.Usable))
	}
	for _, g := range gids {
		if g.Usable == inventory.UsabilityUnknown {
			_, err := h.RoCEv2Index(t.Context(), "on_d0", 1, g.Addr)
			test.Equal(t, "RoCEv2Index cannot tell", err != nil && !errors.Is(err, os.ErrNotExist), true)
			entries = append(entries, fmt.Sprint(g.Addr.Unmap(), " ", g.Netdev, " ", g.Usable))
		}
	}
	wantUsable(t, "in GIDTable", config, "on_d0", entries != nil)
	return entries
}

// addMacvlanPod returns a pod whose net1 is on d0, and has only those addresses.
func addMacvlanPod(t *testing.T, addrs ...string) *pod {
	p := newPod(t)
	p.add("net1", "link d0 type macvlan mode bridge")
	p.ip("link set net1 addrgenmode none", "link set net1 up", "link set lo up")
	host := openHost(t, inventory.Config{})
	count := func() int { return len(test.Must(host.GIDs(t.Context(), "on_d0", 1))(t)) }
	for _, addr := range addrs {
		before := count()
		p.ip("address add " + addr)
		test.Eventually(t, addr+" has a GID", func() bool { return count() > before })
	}
	return p
}

func TestUsabilityInPods(t *testing.T) {
	if role() != "" {
		// No link-local GID ties the macvlan to the port.
		test.Equal(t, "without privilege", usabilities(t, inventory.Config{}), []string{"192.0.2.1 net1 unknown"})
		return
	}
	addBareRXE(t, "d0")
	first := addMacvlanPod(t, "192.0.2.1/24 dev net1")
	second := addMacvlanPod(t, "fe80::2/64 dev net1 nodad", "2001:db8::2/64 dev net1 nodad", "192.0.2.2/24 dev net1")
	test.Equal(t, "the host", usabilities(t, inventory.Config{}), nil)
	test.Equal(t, "a pod without an address", usabilities(t, addMacvlanPod(t).config()), nil)
	test.Equal(t, "the first pod", usabilities(t, first.config()), []string{"192.0.2.1 net1 yes"})
	test.Equal(t, "the second pod", usabilities(t, second.config()), []string{"192.0.2.2 net1 yes", "2001:db8::2 net1 yes", "fe80::2 net1 yes"})
	first.runAsNobody("pod")

	twin := addMacvlanPod(t, "192.0.2.1/24 dev net1")
	test.Equal(t, "the first pod's twin", usabilities(t, twin.config()), []string{"192.0.2.1 net1 unknown", "192.0.2.1 net1 unknown"})
	guest.IP(t, "address add fe80::9/64 dev d0 nodad")
	awaitGID(t, openHost(t, inventory.Config{}), "on_d0", "d0", "fe80::9")
	test.Equal(t, "the host, whose default GID is not its address", usabilities(t, inventory.Config{}), []string{"fe80::9 d0 yes"})

	t.Run("in a sandbox", func(t *testing.T) {
		forbidRtnetlink(t)
		h := openHost(t, inventory.Config{Filter: only("on_d0")})
		gids := test.Must(h.GIDs(t.Context(), "on_d0", 1))(t)
		test.Equal(t, "unknown entries", strings.Count(fmt.Sprint(gids), "unknown"), 7)
		d := snapshot(t, h.WithParts(inventory.PartGIDs))[0]
		test.Equal(t, "the snapshot", []any{fmt.Sprint(d.Ports[0].GIDs), d.Err, d.UnreadOf(inventory.PartGIDs, 1).Kind}, []any{fmt.Sprint(gids), nil, inventory.UnreadHidden})
	})

	guest.IP(t, "link set d0 down")
	test.Equal(t, "with the port down", usabilities(t, second.config()), nil)
}

// pingpongOnBestGID runs both ends of ibv_rc_pingpong in the calling thread's namespace, and
// returns what the client printed.
func pingpongOnBestGID(t *testing.T) string {
	index := inventory.UsableGIDs(test.Must(openHost(t, inventory.Config{}).GIDs(t.Context(), "on_d0", 1))(t))[0].Index
	ctx, cancel := context.WithTimeout(t.Context(), test.WaitLimit)
	defer cancel()
	const port = 18515
	args := []string{"-d", "on_d0", "-g", strconv.Itoa(index), "-p", strconv.Itoa(port), "-n", "5", "-e"}
	var said bytes.Buffer
	server := exec.CommandContext(ctx, "ibv_rc_pingpong", args...)
	server.Stdout, server.Stderr = &said, &said
	test.Check(t, server.Start())
	test.Eventually(t, "the server listens", func() bool {
		return bytes.Contains(test.Must(os.ReadFile("/proc/thread-self/net/tcp"))(t), fmt.Appendf(nil, ":%04X ", port))
	})
	out, err := exec.CommandContext(ctx, "ibv_rc_pingpong", append(args, "127.0.0.1")...).CombinedOutput()
	if err = errors.Join(err, server.Wait()); err != nil {
		t.Fatalf("GID %d: %v\n%s%s", index, err, out, &said)
	}
	return string(out)
}

func TestBestGIDCarriesTraffic(t *testing.T) {
	addBareRXE(t, "d0")
	guest.IP(t, "link set lo up")
	addMacvlanPod(t, "192.0.2.1/24 dev net1")
	p := addMacvlanPod(t, "192.0.2.2/24 dev net1")
	guest.IP(t, "address add fe80::9/64 dev d0 nodad", "address add 192.0.2.9/24 dev d0")
	awaitGID(t, openHost(t, inventory.Config{}), "on_d0", "d0", "192.0.2.9")
	// rxe lets both ends borrow another namespace's GID, so the address is checked too.
	test.Contains(t, pingpongOnBestGID(t), "GID ::ffff:192.0.2.9", "5 iters")
	if guest.KernelAtLeast(7, 3) { // In 6.12, rxe looks for routes only in the initial namespace.
		p.run(func() { test.Contains(t, pingpongOnBestGID(t), "GID ::ffff:192.0.2.2", "5 iters") })
	}
}
