//go:build linux && integration

package inventory_test

import (
	"errors"
	"fmt"
	"net/netip"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/internal/test/guest"
	"github.com/rdmanl/rdmanl/inventory"
	"github.com/rdmanl/rdmanl/rdmatest"
)

func TestAllNamespacesShowsASharedDeviceOnce(t *testing.T) {
	dev := rdmatest.New(t)
	guest.NewPod(t)
	check := func() {
		s := test.Must(openHost(t, inventory.Config{AllNamespaces: true, Filter: only(dev.Name)}).Snapshot(t.Context()))(t)
		test.Equal(t, "devices, exclusive and elsewhere", fmt.Sprint(names(s.Devices), s.Exclusive, s.Elsewhere), "["+dev.Name+"] false []")
		test.Check(t, s.Devices[0].Err)
		test.Equal(t, "the namespace", s.Devices[0].NetNS, nil)
		test.Equal(t, "the host's netdev", s.Devices[0].Ports[0].Netdev, dev.Netdev)
	}
	check()
	newPod(t).run(check)
}

func TestAllNamespacesNamesThePrivilege(t *testing.T) {
	if lacking := role(); lacking != "" {
		fails(t, test.ErrOf(inventory.Open(&inventory.Config{AllNamespaces: true})), os.ErrPermission, "lacks "+lacking)
		return
	}
	guest.Require(t)
	for lacking, held := range map[string][]uintptr{
		"CAP_SYS_ADMIN and CAP_SYS_PTRACE": nil, "CAP_SYS_PTRACE": {unix.CAP_SYS_ADMIN}, "CAP_SYS_ADMIN": {unix.CAP_SYS_PTRACE},
	} {
		passes(t, again(t, lacking, syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}, AmbientCaps: held}))
	}
}

// In a user namespace a process has every capability, but none over the host.
func TestAllNamespacesFromAUserNamespace(t *testing.T) {
	if role() != "" {
		h := openHost(t, inventory.Config{AllNamespaces: true})
		s, err := h.Snapshot(t.Context())
		fails(t, err, rdmanl.ErrIncomplete, "CAP_SYS_PTRACE")
		test.ErrorIs(t, "the cause", err, os.ErrPermission)
		test.Equal(t, "the caller's own devices", len(s.Devices) > 0, true)
		for _, err := range h.Watch(t.Context()) {
			test.ErrorIs(t, "Watch", err, os.ErrPermission)
		}
		return
	}
	guest.Require(t)
	rdmatest.New(t)
	root := []syscall.SysProcIDMap{{Size: 1}}
	passes(t, again(t, "root", syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWUSER, UidMappings: root, GidMappings: root}))
}

func TestAllNamespacesNeedsTheHostsProcfs(t *testing.T) {
	if role() != "" {
		test.Check(t, unix.Mount("proc", "/proc", "proc", 0, ""))
		fails(t, test.ErrOf(openHost(t, inventory.Config{AllNamespaces: true}).Snapshot(t.Context())), os.ErrPermission, "hostPID")
		return
	}
	guest.Require(t)
	passes(t, again(t, "container", syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWPID, Unshareflags: syscall.CLONE_NEWNS}))
	h := openHost(t, inventory.Config{AllNamespaces: true, ProcRoot: t.TempDir()})
	fails(t, test.ErrOf(h.Snapshot(t.Context())), rdmanl.ErrIncomplete, "PID 1")
	for _, err := range h.Watch(t.Context()) {
		test.ErrorIs(t, "Watch", err, os.ErrInvalid)
	}
	test.ErrorIs(t, "with NetNS", test.ErrOf(inventory.Open(&inventory.Config{AllNamespaces: true, NetNS: 3})), os.ErrInvalid)
}

func TestTransientHostPinsNoModule(t *testing.T) {
	rdmatest.New(t)
	users := func() string {
		return strings.TrimSpace(string(test.Must(os.ReadFile("/sys/module/ib_core/refcnt"))(t)))
	}
	before := users()
	h := openHost(t, inventory.Config{Transient: true, AllNamespaces: true})
	test.Equal(t, "devices", len(snapshot(t, h)) > 0 && len(ownersOf(t, h)) > 0, true)
	test.Equal(t, "users of ib_core", users(), before)
	openHost(t, inventory.Config{})
	test.Equal(t, "an ordinary Host is one", users() != before, true)
}

func TestRoCEv2IndexInPods(t *testing.T) {
	dev := rdmatest.New(t)
	addr := address("10.9.0.1")
	pods := []*pod{newPod(t), newPod(t), newPod(t)}
	var indices []int
	join := func(i int, name string) {
		pods[i].add(name, fmt.Sprintf("link %s type vlan id %d", dev.Netdev, i+1))
		pods[i].ip("address add 10.9.0.1/24 dev "+name, "link set "+name+" up")
		test.Eventually(t, "the pod has a GID", func() bool {
			for _, g := range test.Must(openHost(t, inventory.Config{}).GIDs(t.Context(), dev.Name, 1))(t) {
				if g.Addr.Unmap() == addr && !slices.Contains(indices, g.Index) {
					indices = append(indices, g.Index)
				}
			}
			return len(indices) > i
		})
	}
	index := func(i int) (int, error) {
		return openHost(t, pods[i].config()).RoCEv2Index(t.Context(), dev.Name, 1, addr)
	}
	join(0, "net1")
	join(1, "net2")
	pods[1].ip("link add net1 type dummy") // It has the first pod's name, but not its address.
	for i := range 2 {
		test.Equal(t, "a pod's own index", test.Must(index(i))(t), indices[i])
	}
	join(2, "net1")
	for _, i := range []int{0, 2} {
		fails(t, test.ErrOf(index(i)), errors.ErrUnsupported, "different network namespaces")
	}
	test.Equal(t, "the pod with another name", test.Must(index(1))(t), indices[1])
}

// Another pod has the address on an interface of the same name, and its GID is the only match.
func TestRoCEv2IndexWithoutAGIDOfItsOwn(t *testing.T) {
	addr := address("10.9.0.1")
	if role() != "" {
		fails(t, test.ErrOf(openHost(t, inventory.Config{}).RoCEv2Index(t.Context(), "on_d0", 1, addr)), rdmanl.ErrIncomplete, "CAP_NET_ADMIN")
		return
	}
	addLinks(t, "d0 up type dummy", "plain up type dummy")
	addRXE(t, "d0")
	host, other, p := openHost(t, inventory.Config{}), newPod(t), newPod(t)
	guest.IP(t, "address add 10.9.0.2/32 dev d0")
	other.add("net1", "link d0 type macvlan")
	other.ip("address add 10.9.0.1/32 dev net1")
	awaitGID(t, host, "on_d0", "net1", "10.9.0.1")
	index := func(h *inventory.Host, addr netip.Addr) int {
		return test.Must(h.RoCEv2Index(t.Context(), "on_d0", 1, addr))(t)
	}
	test.Equal(t, "the host asks for the pod's", index(host, addr), index(openHost(t, other.config()), addr))
	inPod := openHost(t, p.config())
	test.Equal(t, "a pod asks for the port's", index(inPod, address("10.9.0.2")), index(host, address("10.9.0.2")))

	hasNone := func(h *inventory.Host) {
		t.Helper()
		fails(t, test.ErrOf(h.RoCEv2Index(t.Context(), "on_d0", 1, addr)), os.ErrNotExist, "another namespace's")
	}
	p.add("net1", "link plain type macvlan")
	hasNone(inPod)
	p.ip("address add 10.9.0.1/32 dev net1")
	hasNone(inPod)
	p.runAsNobody("nobody")
	guest.IP(t, "address add 10.9.0.1/32 dev plain")
	hasNone(host)
}

// rxe has a umad node too. It can move, and share its name, since Linux 7.3.
func TestNodesInExclusiveMode(t *testing.T) {
	host, away := rdmatest.New(t), rdmatest.New(t)
	shared := entry(t, snapshot(t, openHost(t, inventory.Config{})), host)
	rdmatest.ExclusiveMode(t)
	if p := guest.NewPod(t); guest.KernelAtLeast(7, 3) {
		guest.Move(t, away.Index, p.NetNS, host.Name)
	}
	devices := snapshot(t, openHost(t, inventory.Config{AllNamespaces: true}))
	first, second := entry(t, devices, host), entry(t, devices, away)
	for _, d := range []inventory.Device{first, second} {
		test.Check(t, d.Err)
		test.Equal(t, "the kinds of node", nodeKinds(d), nodeKinds(shared))
	}
	for i, node := range first.Nodes {
		test.Equal(t, "both have "+node.Path, second.Nodes[i] == node, node.Kind == inventory.NodeRDMACM)
	}
}

// rxe makes its GUID from the MAC. It can move, and share its name, since Linux 7.3.
func TestTwinInTheWrongSysfs(t *testing.T) {
	if role() != "" {
		fails(t, snapshot(t, openHost(t, inventory.Config{}))[0].Err, errors.ErrUnsupported, "another network namespace")
		test.Check(t, snapshot(t, openHost(t, inventory.Config{SysRoot: role()}))[0].Err)
		return
	}
	rdmatest.ExclusiveMode(t)
	addLinks(t, "d0 address 02:00:00:00:00:01 type dummy", "d1 address 02:00:00:00:00:01 type dummy")
	addRXE(t, "d0")
	p, conn := newPod(t), guest.OpenConn(t)
	test.Check(t, conn.NewLink(rdmanl.NewLinkReq{DevName: "twin", LinkType: "rxe", NdevName: "d1"}))
	err := conn.SetNetNS(rdmanl.SetNetNSReq{DevIndex: test.Must(conn.DeviceByName("twin"))(t).Index, NetNSFD: int(p.ns.Fd()), DevName: "on_d0"})
	if !guest.KernelAtLeast(7, 3) {
		test.Equal(t, "the move was refused", err != nil, true)
		return
	}
	test.Check(t, err)
	p.ip("link add name d0 address 02:00:00:00:00:01 type dummy")
	p.runAsNobody(p.sysRoot)
}
