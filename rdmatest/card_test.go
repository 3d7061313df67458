//go:build linux && adapter

package rdmatest_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/internal/test/guest"
	"github.com/rdmanl/rdmanl/rdmatest"
)

func functionDir(c *rdmatest.Card) string { return "/sys/bus/pci/devices/" + c.PCIAddress + "/" }

// functionFiles returns the text of files or links below a card's PCI function, or "" for none.
func functionFiles(c *rdmatest.Card, names ...string) (texts []string) {
	for _, name := range names {
		text, _ := os.ReadFile(functionDir(c) + name)
		target, _ := os.Readlink(functionDir(c) + name)
		texts = append(texts, strings.TrimSpace(string(text))+target)
	}
	return texts
}

// shown returns the RDMA devices and netdevs that the calling thread's /sys has on a card's function.
func shown(c *rdmatest.Card) (names []string) {
	for _, class := range []string{"infiniband", "net"} {
		entries, _ := os.ReadDir(functionDir(c) + class)
		for _, entry := range entries {
			names = append(names, entry.Name())
		}
	}
	return names
}

// openNodes opens each of a card's nodes, and returns their kinds.
func openNodes(t *testing.T, c *rdmatest.Card) (kinds []string) {
	t.Helper()
	for _, dir := range test.Must(filepath.Glob(functionDir(c) + "infiniband_*/*"))(t) {
		test.Check(t, test.Must(os.OpenFile("/dev/infiniband/"+filepath.Base(dir), os.O_RDWR, 0))(t).Close())
		kinds = append(kinds, strings.TrimRight(filepath.Base(dir), "0123456789"))
	}
	return kinds
}

func TestCardsAndVFs(t *testing.T) {
	test.Equal(t, "EFA's nodes", openNodes(t, rdmatest.NewCard(t, rdmatest.EFA)), []string{"uverbs"})
	for model, want := range map[rdmatest.Model]struct {
		class, netdevType string
		nodes             []string
	}{
		rdmatest.MLX5InfiniBand: {"0x020700", "32", []string{"issm", "umad", "uverbs"}},
		rdmatest.MLX5RoCE:       {"0x020000", "1", []string{"umad", "uverbs"}},
	} {
		card := rdmatest.NewCard(t, model)
		first, second := card.AddVF(t), card.AddVF(t)
		for _, c := range []*rdmatest.Card{card, second} {
			test.Equal(t, "nodes", openNodes(t, c), want.nodes)
			test.Equal(t, "device and netdev", shown(c), []string{c.Name, c.Netdev})
			test.Equal(t, "kind", functionFiles(c, "class", "net/"+c.Netdev+"/type", "net/"+c.Netdev+"/ifindex"),
				[]string{want.class, want.netdevType, fmt.Sprint(c.NetdevIndex)})
		}
		sriov := []string{"sriov_numvfs", "sriov_totalvfs", "physfn", "virtfn0", "virtfn1"}
		test.Equal(t, "the card", functionFiles(card, sriov...), []string{"2", "6", "", "../" + first.PCIAddress, "../" + second.PCIAddress})
		test.Equal(t, "a VF", functionFiles(first, sriov...), []string{"", "", "../" + card.PCIAddress, "", ""})
		second.Remove(t)
		test.Equal(t, "with one VF", functionFiles(card, "sriov_numvfs", "virtfn1"), []string{"1", ""})

		// A program that has a node open does not hold up the removal.
		umad := test.Must(filepath.Glob(functionDir(first) + "infiniband_mad/umad*"))(t)[0]
		node := test.Must(os.Open("/dev/infiniband/" + filepath.Base(umad)))(t)
		card.Remove(t)
		test.Check(t, node.Close())
		test.ErrorIs(t, "a VF after its card", test.ErrOf(os.Stat(functionDir(first))), os.ErrNotExist)
	}
}

func TestCardChangesShowAtOnce(t *testing.T) {
	card, efa := rdmatest.NewCard(t, rdmatest.MLX5RoCE), rdmatest.NewCard(t, rdmatest.EFA)
	vf := card.AddVF(t)
	state := func(c *rdmatest.Card) []string {
		return functionFiles(c, "net/"+c.Netdev+"/operstate", "infiniband/"+c.Name+"/ports/1/state")
	}
	up, down := []string{"up", "4: ACTIVE"}, []string{"down", "1: DOWN"}
	test.Equal(t, "at the start", [][]string{state(card), state(vf)}, [][]string{up, down})
	card.SetPortState(t, 1, rdmanl.PortStateDown)
	vf.SetPortState(t, 1, rdmanl.PortStateActive)
	test.Equal(t, "afterwards", [][]string{state(card), state(vf)}, [][]string{down, up})

	vf.SetCounter(t, 1, "link_downed", 3)
	vf.SetCounter(t, 1, "out_of_buffer", 4)
	efa.SetCounter(t, 0, "cmds_err", 5)
	port := "infiniband/" + vf.Name + "/ports/1/"
	test.Equal(t, "counters", functionFiles(vf, port+"counters/link_downed", port+"hw_counters/out_of_buffer"), []string{"3", "4"})
	test.Equal(t, "EFA's counter", functionFiles(efa, "infiniband/"+efa.Name+"/hw_counters/cmds_err"), []string{"5"})
	vf.SetPCIeLink(t, 3, 4)
	test.Equal(t, "link", functionFiles(card, "current_link_speed", "current_link_width"), []string{"8.0 GT/s PCIe", "4"})
}

func TestCardInAPod(t *testing.T) {
	conn := guest.OpenConn(t)
	for _, exclusive := range []bool{false, true} {
		runAndCleanUp(t, func(tb testing.TB) {
			vf := rdmatest.NewCard(tb, rdmatest.MLX5InfiniBand).AddVF(tb)
			left := []string{vf.Name}
			if exclusive {
				rdmatest.ExclusiveMode(tb)
				left = nil
			}
			pod := rdmatest.NewPod(tb)
			vf.MoveTo(tb, pod)
			vf.SetPortState(tb, 1, rdmanl.PortStateActive)
			test.Equal(t, "on the host", shown(vf), left)
			path := test.Must(os.Stat(pod.NetNS))(tb)
			test.Check(tb, pod.Do(func() error {
				test.Equal(t, "in the pod", shown(vf), []string{vf.Name, vf.Netdev})
				test.Equal(t, "its netdev", functionFiles(vf, "net/"+vf.Netdev+"/operstate"), []string{"up"})
				here, err := os.Stat("/proc/thread-self/ns/net")
				test.Equal(t, "NetNS is the pod's", os.SameFile(path, here), true)
				return err
			}))
			pod.Remove(tb)
			test.Equal(t, "after the pod", shown(vf), []string{vf.Name, vf.Netdev})
			test.ErrorIs(t, "Do after Remove", pod.Do(func() error { return nil }), os.ErrClosed)
			vf.MoveTo(tb, rdmatest.NewPod(tb)) // The clean-up finds it there.
		})
		test.Equal(t, "shared after the test", test.Must(conn.Sys())(t).NetNSShared, true)
		test.Equal(t, "cards after the test", test.Must(filepath.Glob("/sys/bus/pci/devices/0001:*"))(t), nil)
	}
}

func TestCardMisuse(t *testing.T) {
	card, efa, gone := rdmatest.NewCard(t, rdmatest.MLX5RoCE), rdmatest.NewCard(t, rdmatest.EFA), rdmatest.NewCard(t, rdmatest.EFA)
	gone.Remove(t)
	vf, pod := card.AddVF(t), rdmatest.NewPod(t)
	for range 5 {
		card.AddVF(t)
	}
	for _, c := range []struct {
		want string
		call func(testing.TB)
	}{
		{`model "mana"`, func(tb testing.TB) { rdmatest.NewCard(tb, "mana") }},
		{"all six", func(tb testing.TB) { card.AddVF(tb) }},
		{"only the physical function", func(tb testing.TB) { vf.AddVF(tb) }},
		{"only the physical function", func(tb testing.TB) { efa.AddVF(tb) }},
		{"no such counter", func(tb testing.TB) { efa.SetCounter(tb, 1, "link_downed", 1) }},
		{"no such counter", func(tb testing.TB) { card.SetCounter(tb, 1, "link_downed 7", 1) }},
		{"no such port", func(tb testing.TB) { card.SetCounter(tb, 2, "link_downed", 1) }},
		{"no such port", func(tb testing.TB) { card.SetPortState(tb, 0, rdmanl.PortStateDown) }},
		{"want DOWN", func(tb testing.TB) { card.SetPortState(tb, 1, 0) }},
		{"want 1 to 5", func(tb testing.TB) { card.SetPCIeLink(tb, 4, 3) }},
		{"has been removed", func(tb testing.TB) { gone.SetPCIeLink(tb, 4, 8) }},
		{"not from NewCard", func(tb testing.TB) { new(rdmatest.Card).Remove(tb) }},
		{"not from NewPod", func(tb testing.TB) { card.MoveTo(tb, nil) }},
		{"before NewPod", func(tb testing.TB) { rdmatest.ExclusiveMode(tb) }},
		{syscall.ENODEV.Error(), func(tb testing.TB) { vf.MoveTo(tb, pod); vf.MoveTo(tb, pod) }},
	} {
		test.Contains(t, record(c.call).fatal, c.want)
	}
}
