//go:build linux && integration

package inventory_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/internal/test/guest"
	"github.com/rdmanl/rdmanl/inventory"
)

// addLinks takes arguments of ip link add that start with a name. The interfaces
// last until the test ends.
func addLinks(t *testing.T, links ...string) {
	t.Helper()
	guest.Require(t)
	route := openRoute(t)
	for _, link := range links {
		guest.IP(t, "link add name "+link)
		name, _, _ := strings.Cut(link, " ")
		index := test.Must(route.Index(name))(t)
		// One at a time, from the top: on Linux 5.10, deleting a stack as a group can hang.
		t.Cleanup(func() { test.Check(t, route.Delete(index)) })
	}
}

// addRXE adds a device named "on_" and the netdev's name for each netdev.
func addRXE(t *testing.T, netdevs ...string) {
	t.Helper()
	c := guest.OpenConn(t)
	for _, netdev := range netdevs {
		test.Check(t, c.NewLink(rdmanl.NewLinkReq{DevName: "on_" + netdev, LinkType: "rxe", NdevName: netdev}))
		index := test.Must(c.DeviceByName("on_" + netdev))(t).Index
		t.Cleanup(func() { test.Check(t, c.DelLink(rdmanl.DelLinkReq{DevIndex: index})) })
	}
}

// A pod is a network namespace with a sysfs of its own.
type pod struct {
	t       *testing.T
	ns      *os.File
	path    string // for ip's netns argument
	sysRoot string
}

const threadNamespace = "/proc/thread-self/ns/net"

func newPod(t *testing.T) *pod {
	guest.Require(t)
	p := &pod{t: t, sysRoot: t.TempDir()}
	p.switchThread(func() {
		test.Check(t, unix.Unshare(unix.CLONE_NEWNET), unix.Mount("sysfs", p.sysRoot, "sysfs", 0, ""))
		p.ns = test.Must(os.Open(threadNamespace))(t)
	})
	p.path = fmt.Sprintf("/proc/%d/fd/%d", os.Getpid(), p.ns.Fd())
	t.Cleanup(func() { test.Check(t, unix.Unmount(p.sysRoot, 0), p.ns.Close()) })
	return p
}

// switchThread lets f change the thread's namespace.
func (p *pod) switchThread(f func()) {
	runtime.LockOSThread()
	home := test.Must(os.Open(threadNamespace))(p.t)
	defer func() {
		test.Check(p.t, unix.Setns(int(home.Fd()), unix.CLONE_NEWNET), home.Close())
		runtime.UnlockOSThread()
	}()
	f()
}

func (p *pod) run(f func()) {
	p.switchThread(func() {
		test.Check(p.t, unix.Setns(int(p.ns.Fd()), unix.CLONE_NEWNET))
		f()
	})
}

// runAsNobody runs the calling test again in that role, in the pod and without privilege.
func (p *pod) runAsNobody(role string) {
	p.t.Helper()
	test.Check(p.t, os.Chmod(filepath.Dir(p.sysRoot), 0o755))
	p.run(func() {
		passes(p.t, again(p.t, role, syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}))
	})
}

func (p *pod) ip(commands ...string) { p.run(func() { guest.IP(p.t, commands...) }) }

// add makes an interface in the pod, from ip link add's arguments in the test's namespace.
func (p *pod) add(name, arguments string) {
	guest.IP(p.t, "link add name "+name+" netns "+p.path+" "+arguments)
}

func (p *pod) config() inventory.Config {
	return inventory.Config{NetNS: int(p.ns.Fd()), SysRoot: p.sysRoot}
}

// answers maps queries to the names of their devices, or to one of two errors.
type answers map[string]string

const (
	miss    = "(no device)"
	refused = "(not without privilege)"
)

func (want answers) check(t *testing.T, h *inventory.Host) {
	t.Helper()
	got := make(answers)
	for query := range want {
		found, err := h.Find(t.Context(), query)
		words := names(found)
		switch {
		case errors.Is(err, os.ErrNotExist):
			words = append(words, miss)
		case errors.Is(err, rdmanl.ErrIncomplete) && errors.Is(err, os.ErrPermission):
			words = append(words, refused)
		case err != nil:
			words = append(words, err.Error())
		}
		got[query] = strings.Join(words, " ")
	}
	test.Equal(t, "Find", got, want)
}

// checkAsNobody runs the calling test again, in the pod and without privilege. That
// test must start with checkedForParent.
func (want answers) checkAsNobody(p *pod) {
	p.t.Helper()
	p.runAsNobody(string(test.Must(json.Marshal(want))(p.t)))
}

func checkedForParent(t *testing.T) bool {
	if role() == "" {
		return false
	}
	var want answers
	test.Check(t, json.Unmarshal([]byte(role()), &want))
	want.check(t, openHost(t, inventory.Config{}))
	return true
}

func awaitGID(t *testing.T, h *inventory.Host, device, netdev, addr string) {
	t.Helper()
	test.Eventually(t, device+" has a GID for "+addr, func() bool {
		return slices.ContainsFunc(test.Must(h.GIDs(t.Context(), device, 1))(t), func(g inventory.GID) bool {
			return g.Netdev == netdev && g.Addr.Unmap() == address(addr)
		})
	})
}

func TestFindStackedInterfaces(t *testing.T) {
	addLinks(t, "d0 type dummy", "d1 type dummy", "plain type dummy", "beside type dummy",
		"vlan link d0 type vlan id 10 proto 802.1ad", "qinq link vlan type vlan id 20",
		"mac link qinq type macvlan", "ipv link d0 type ipvlan", "vx type vxlan id 5 dev d0 dstport 4789",
		"plain.7 link plain type vlan id 7", "vxplain type vxlan id 6 dstport 4789",
		"br type bridge", "br.5 link br type vlan id 5", "outer type veth peer name inner", "emptybr type bridge")
	long := strings.Repeat("x", 127)
	guest.IP(t, "link set d1 master br", "link set beside master br", "link set inner master br",
		"link property add dev d0 altname short altname "+long, "link property add dev mac altname a:b altname 3b:00.0")
	addRXE(t, "d0", "d1")
	answers{
		"d0": "on_d0", "vlan": "on_d0", "qinq": "on_d0", "mac": "on_d0", "ipv": "on_d0", "vx": "on_d0",
		"short": "on_d0", long: "on_d0", "a:b": "on_d0", "3b:00.0": "on_d0",
		"br": "on_d1", "br.5": "on_d1",
		"beside": miss, "inner": miss, "outer": miss, "plain": miss, "plain.7": miss, "vxplain": miss, "emptybr": miss, "lo": miss,
		long + "x": miss, "d0\x00": miss, "d0:1": miss, "": miss,
	}.check(t, openHost(t, inventory.Config{}))

	addLinks(t, "on_d0 type dummy")
	answers{
		"d0": "on_d0", "short": "on_d0", "3b:00.0": miss, "d1": "on_d1",
		"vlan": miss, "mac": miss, "ipv": miss, "vx": miss, "br": miss, "on_d0": miss,
	}.check(t, openHost(t, inventory.Config{}).WithMatch(inventory.MatchNetdev))
}

func TestFindByAddress(t *testing.T) {
	addLinks(t, "d0 up type dummy", "d1 up type dummy", "d2 type dummy", "plain up type dummy",
		"vlan up link d0 type vlan id 10", "bond type bond", "192.0.2.9 link d1 type macvlan")
	guest.IP(t, "link set d2 master bond", "link property add dev d1 altname storage altname on_d0:1",
		"address add 192.0.2.1/24 dev vlan", "address add 192.0.2.2/24 dev bond", "address add 192.0.2.3/24 dev plain",
		"address add 192.0.2.4 peer 192.0.2.5 dev d1", "address add 192.0.2.9/24 dev d0", "address add 2001:db8::1/64 dev d0",
		"address add 20:01:0d:b8:00:00:00:01/64 dev d1", "address add fe80::9/64 dev d0", "address add fe80::9/64 dev d1")
	addRXE(t, "d0", "d1", "d2")
	answers{
		"192.0.2.1": "on_d0", "192.0.2.1/24": "on_d0", "::ffff:192.0.2.1": "on_d0", "192.0.2.2": "on_d2", "192.0.2.4": "on_d1",
		"[2001:DB8::1]": "on_d0", "2001:db8::1/64": "on_d0", "20:01:0d:b8:00:00:00:01": "on_d1",
		"fe80::9": "on_d0 on_d1", "fe80::9%d0": "on_d0", "[fe80::9%storage]": "on_d1",
		fmt.Sprint("fe80::9%", test.Must(openRoute(t).Index("d1"))(t)): "on_d1",
		// These two are names of interfaces.
		"192.0.2.9": "on_d1", "on_d0:1": "on_d1", "on_d0/1": "on_d0",
		"192.0.2.3": miss, "192.0.2.0/24": miss, "fe80::9%plain": miss, "fe80::9%absent": miss, "0.0.0.0": miss, "::": miss,
	}.check(t, openHost(t, inventory.Config{}))
}

func TestFindBonds(t *testing.T) {
	var links, enslave []string
	for bond, members := range map[string][]string{"one": {"a0", "a1"}, "both": {"b0", "b1"}, "none": {"c0"}, "under": {"e0", "e1"}} {
		links = append(links, bond+" type bond mode active-backup")
		for _, member := range members {
			links = append(links, member+" type dummy")
			enslave = append(enslave, "link set "+member+" master "+bond)
		}
	}
	addLinks(t, append(links, "f0 up type dummy", "f1 up type dummy", "f0.3 link f0 type vlan id 3", "f1.3 link f1 type vlan id 3", "ofvlans type bond")...)
	guest.IP(t, append(enslave, "link set f0.3 master ofvlans", "link set f1.3 master ofvlans")...)
	addLinks(t, "one.9 link one type vlan id 9", "a1.4 link a1 type vlan id 4")
	addRXE(t, "a0", "b0", "b1", "under", "f0")
	answers{
		"one": "on_a0", "a0": "on_a0", "a1": "on_a0", "one.9": "on_a0", "a1.4": "on_a0",
		"both": "on_b0 on_b1", "b0": "on_b0", "b1": "on_b1",
		"none": miss, "c0": miss,
		"under": "on_under", "e0": "on_under", "e1": "on_under",
		"ofvlans": "on_f0", "f1.3": "on_f0",
	}.check(t, openHost(t, inventory.Config{}))
}

func TestFindFromAPod(t *testing.T) {
	if checkedForParent(t) {
		return
	}
	addLinks(t, "d0 index 700 up type dummy", "d1 up type dummy", "plain index 701 up type dummy",
		"m0 type dummy", "m1 type dummy", "bond up type bond mode active-backup")
	guest.IP(t, "link set m0 master bond", "link set m1 master bond")
	addRXE(t, "d0", "d1", "m0")
	p, twin, h := newPod(t), newPod(t), openHost(t, inventory.Config{})
	for name, arguments := range map[string]string{
		"vlan": "link d0 type vlan id 10", "mac": "link d0 type macvlan", "bare": "link d0 type macvlan",
		"net1": "link d1 type macvlan", "net2": "link d1 type macvlan", "overbond": "link bond type vlan id 11",
		"other": "link plain type macvlan", "eth0": "type veth peer name hostside",
	} {
		p.add(name, arguments)
	}
	// These have the index of d0, and the name and index that "other" is stacked on.
	p.ip("link add name impostor index 700 type dummy", "link add name d0 index 701 type dummy",
		"link add name qinq link vlan type vlan id 20", "link add name local link impostor type vlan id 1",
		"address add 192.0.2.1/32 dev mac", "address add 192.0.2.2/32 dev other",
		"address add 192.0.2.3/32 dev net1", "address add 192.0.2.4/32 dev net2", "address add fe80::4/64 dev net2")
	// Another pod has the same names and addresses, on another device.
	twin.add("net1", "link d0 type macvlan")
	twin.add("net2", "link d0 type macvlan")
	twin.add("other", "link d0 type macvlan")
	twin.ip("address add 192.0.2.2/32 dev other", "address add 192.0.2.3/32 dev net1", "address add 192.0.2.4/32 dev net2")
	for _, gid := range [][3]string{
		{"on_d0", "mac", "192.0.2.1"}, {"on_d0", "net1", "192.0.2.3"}, {"on_d1", "net1", "192.0.2.3"},
		{"on_d0", "other", "192.0.2.2"}, {"on_d0", "net2", "192.0.2.4"}, {"on_d1", "net2", "fe80::4"},
	} {
		awaitGID(t, h, gid[0], gid[1], gid[2])
	}

	want := answers{
		"vlan": "on_d0", "qinq": "on_d0", "mac": "on_d0", "bare": "on_d0", "net1": "on_d1", "net2": "on_d1", "overbond": "on_m0",
		"other": miss, "eth0": miss, "impostor": miss, "d0": miss, "local": miss, "bond": miss,
	}
	want.check(t, openHost(t, p.config()))
	want.check(t, openHost(t, inventory.Config{NetNS: int(p.ns.Fd())}))
	answers{"mac": miss, "hostside": miss}.check(t, h)
	// These have no link-local address. A GID with their name and address can be another pod's,
	// as that of "other" is.
	want["bare"], want["net1"], want["mac"], want["other"] = refused, refused, refused, refused
	want.checkAsNobody(p)

	_, err := openHost(t, inventory.Config{NetNS: int(p.ns.Fd()), Omit: inventory.PartSysfs}).Find(t.Context(), "vlan")
	fails(t, err, rdmanl.ErrIncomplete)
	fails(t, err, errors.ErrUnsupported)
}

// A pod's interface is often on a VLAN or a bridge, which is itself on a bond.
func TestFindDeepStackFromAPod(t *testing.T) {
	if checkedForParent(t) {
		return
	}
	addLinks(t, "m0 type dummy", "m1 type dummy", "d1 up type dummy", "bond up type bond mode active-backup")
	guest.IP(t, "link set m0 master bond", "link set m1 master bond")
	addLinks(t, "bond.5 link bond up type vlan id 5", "bond.6 link bond up type vlan id 6", "br up type bridge",
		"hostmac link bond.5 type macvlan", "d1.7 link d1 up type vlan id 7")
	guest.IP(t, "link set bond.6 master br", "link property add dev bond.5 altname storage")
	addRXE(t, "m0", "d1")
	p, h := newPod(t), openHost(t, inventory.Config{})
	answers{"hostmac": "on_m0", "storage": "on_m0", "br": "on_m0", "bond.6": "on_m0"}.check(t, h)

	p.add("net1", "link bond.5 type macvlan")
	p.add("net2", "link br type macvlan")
	p.add("net3", "link d1.7 type ipvlan")
	p.add("net4", "link d1 address 02:00:00:00:00:04 type vlan id 8")
	p.ip("link add name net1.9 link net1 type vlan id 9", "link property add dev net1 altname podstorage",
		"address add fe80::1/64 dev net1", "address add fe80::2/64 dev net2", "address add fe80::4/64 dev net4")
	awaitGID(t, h, "on_m0", "net1", "fe80::1")
	awaitGID(t, h, "on_m0", "net2", "fe80::2")
	awaitGID(t, h, "on_d1", "net4", "fe80::4")
	want := answers{"net1": "on_m0", "net1.9": "on_m0", "podstorage": "on_m0", "net2": "on_m0", "net3": "on_d1", "net4": "on_d1", "storage": miss}
	want.check(t, openHost(t, p.config()))
	want.checkAsNobody(p)
}

// The GID table is at its emptiest for a standby member and for a netdev that is down.
func TestFindIdlePortsFromAPod(t *testing.T) {
	addLinks(t, "active type dummy", "standby type dummy", "bond up type bond mode active-backup",
		"off type dummy", "changed type dummy", "member up type dummy", "br up type bridge")
	addRXE(t, "active", "standby", "off", "changed", "member")
	guest.IP(t, "link set active master bond", "link set standby master bond", "link set member master br",
		"link set changed address 02:00:00:00:00:07", "address add 192.0.2.9/32 dev member")
	awaitGID(t, openHost(t, inventory.Config{}), "on_member", "member", "192.0.2.9") // The kernel handles changes in order.
	p := newPod(t)
	for _, lower := range []string{"bond", "off", "changed", "br"} {
		p.add(lower+".1", "link "+lower+" type vlan id 1")
	}
	answers{"bond.1": "on_active on_standby", "off.1": "on_off", "changed.1": "on_changed", "br.1": "on_member"}.check(t, openHost(t, p.config()))
}

func TestRoCEv2IndexByAlternativeName(t *testing.T) {
	addLinks(t, "d0 up type dummy", "d0.1 link d0 type vlan id 1")
	addRXE(t, "d0")
	h := openHost(t, inventory.Config{})
	guest.IP(t, "link property add dev d0.1 altname storage", "address add fe80::9/64 dev d0", "address add fe80::9/64 dev d0.1")
	awaitGID(t, h, "on_d0", "d0", "fe80::9")
	awaitGID(t, h, "on_d0", "d0.1", "fe80::9")
	index := func(zone string) int {
		return test.Must(h.RoCEv2Index(t.Context(), "on_d0", 1, address("fe80::9%"+zone)))(t)
	}
	test.Equal(t, "index", index("storage"), index("d0.1"))
	test.Equal(t, "it is the parent's index", index("storage") == index("d0"), false)
}

// In any other namespace, reading a shared device's counters can crash the kernel.
func TestInitialNetwork(t *testing.T) {
	p := newPod(t)
	test.Equal(t, "on the host", openHost(t, inventory.Config{}).InInitialNamespace(), true)
	test.Equal(t, "looking at a pod", openHost(t, p.config()).InInitialNamespace(), false)
	p.run(func() { test.Equal(t, "inside a pod", openHost(t, inventory.Config{}).InInitialNamespace(), false) })
}

// forbidRtnetlink makes the calling thread's socket calls refuse NETLINK_ROUTE, as a
// security policy can. The thread ends with the goroutine.
func forbidRtnetlink(t *testing.T) {
	const load, jumpIfEqual = unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, unix.BPF_JMP | unix.BPF_JEQ
	const number, protocol = 0, 32 // offsets in a little-endian seccomp_data
	filter := []unix.SockFilter{
		{Code: load, K: number}, {Code: jumpIfEqual, K: unix.SYS_SOCKET, Jf: 3},
		{Code: load, K: protocol}, {Code: jumpIfEqual, K: unix.NETLINK_ROUTE, Jf: 1},
		{Code: unix.BPF_RET, K: unix.SECCOMP_RET_ERRNO | uint32(unix.EACCES)},
		{Code: unix.BPF_RET, K: unix.SECCOMP_RET_ALLOW},
	}
	program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	runtime.LockOSThread()
	if _, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, 0, uintptr(unsafe.Pointer(&program))); errno != 0 {
		t.Fatal(errno)
	}
}

func TestWithoutRtnetlink(t *testing.T) {
	addLinks(t, "d0 up type dummy")
	addRXE(t, "d0")
	guest.IP(t, "address add fe80::9/64 dev d0")
	t.Run("in a sandbox", func(t *testing.T) {
		forbidRtnetlink(t)
		h := openHost(t, inventory.Config{Filter: only("on_d0")})
		test.Check(t, snapshot(t, h)[0].Err)
		answers{"on_d0": "on_d0", "d0": "on_d0 " + refused, "d0.1": refused}.check(t, h)
		awaitGID(t, h, "on_d0", "d0", "fe80::9")
		answers{"on_d0:1": "on_d0", "on_d0:2": miss, "fe80::9": "on_d0", "192.0.2.1": refused}.check(t, h)
		test.Must(h.RoCEv2Index(t.Context(), "on_d0", 1, address("fe80::9%d0")))(t)
		fails(t, test.ErrOf(h.RoCEv2Index(t.Context(), "on_d0", 1, address("fe80::9%storage"))), os.ErrPermission)
	})
}
