//go:build linux && integration && adapter

package inventory_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/internal/test/adaptertest"
	"github.com/rdmanl/rdmanl/internal/test/guest"
	"github.com/rdmanl/rdmanl/inventory"
	"github.com/rdmanl/rdmanl/rdmatest"
)

const somePod = "0a1b2c3d-1111-2222-3333-444455556666"

var sandbox = strings.Repeat("5", 64)

// moveCard moves a card and its netdev into a pod, as the SR-IOV and RDMA plugins do.
func moveCard(t *testing.T, c *rdmatest.Card, netNS, name string) {
	t.Helper()
	guest.IP(t, "link set "+c.Netdev+" netns "+netNS+" name net1 up")
	guest.Move(t, c.Index, netNS, name)
}

// places describes where each device is.
func places(devices []inventory.Device) (list []string) {
	for _, d := range devices {
		list = append(list, fmt.Sprint(d.Name, " ", inodeOf(d.NetNS), " ", d.Err))
	}
	return list
}

func place(name string, inode uint64) string { return fmt.Sprint(name, " ", inode, " <nil>") }

func awaitPlaces(t *testing.T, h *inventory.Host, want ...string) {
	t.Helper()
	test.Eventually(t, fmt.Sprint("the devices to be ", want), func() bool { return slices.Equal(places(snapshot(t, h)), want) })
}

// whole returns what stays the same when a card moves.
func whole(d inventory.Device) inventory.Device {
	d.Name, d.NetNS, d.Duration, d.Nodes, d.Resources = "", nil, 0, nil, nil
	d.Ports = slices.Clone(d.Ports)
	d.Ports[0].Netdev, d.Ports[0].NetdevIndex = "", 0
	return d
}

func TestAllNamespacesFollowsACardIntoAPodAndBack(t *testing.T) {
	rdmatest.ExclusiveMode(t)
	stays, moves := rdmatest.NewCard(t, rdmatest.MLX5RoCE), adaptertest.NewCard(t, rdmatest.MLX5RoCE)
	moves.SetCounter(t, 1, "out_of_buffer", 7)
	moves.SetCounter(t, 1, "port_xmit_data", 100)
	moves.SetEthtoolCounter(t, moves.Netdev, "rx_prio3_pause", 9)
	all := openHost(t, inventory.Config{AllNamespaces: true, NetdevCounters: true, PollInterval: 20 * time.Millisecond})
	plain := openHost(t, inventory.Config{})
	atHome := snapshot(t, all)[1]
	events := follow(t, all)
	events.expect("added "+stays.Name, "added "+moves.Name, "synced")

	p := guest.NewPod(t)
	moveCard(t, moves.Card, p.NetNS, "")
	events.expect("removed "+moves.Name, "added "+moves.Name)
	guest.JoinCgroup(t, p.PID, guest.PodCgroup(somePod, sandbox))
	want := &inventory.NetNS{Inode: p.Inode, Path: p.NetNS, PodUID: somePod, ContainerID: sandbox}
	test.Equal(t, "the event's namespace", events.until("pod "+moves.Name).Device.NetNS, want)

	s := test.Must(all.Snapshot(t.Context()))(t)
	test.Equal(t, "places", places(s.Devices), []string{place(stays.Name, 0), place(moves.Name, p.Inode)})
	test.Equal(t, "exclusive, and elsewhere", fmt.Sprint(s.Exclusive, s.Elsewhere), "true []")
	inPod := s.Devices[1]
	test.Equal(t, "the namespace", inPod.NetNS, want)
	test.Equal(t, "the card in the pod", whole(inPod), whole(atHome))
	test.Equal(t, "its nodes", nodeKinds(inPod), nodeKinds(atHome))
	test.Equal(t, "its netdev", inPod.Ports[0].Netdev, "net1")
	test.Equal(t, "its bytes", *inPod.Ports[0].Traffic.TxBytes, 400)
	answers{"net1": moves.Name, moves.PCIAddress: moves.Name, stays.Netdev: stays.Name, moves.Netdev: miss}.check(t, all)
	test.Check(t, all.WaitActive(t.Context(), moves.Name, 1), test.ErrOf(all.GIDs(t.Context(), moves.Name, 1)))
	moves.AddProcess(t, adaptertest.Process{PID: p.PID, PDs: 2})
	owners := test.Must(all.Owners(t.Context()))(t)[1]
	test.Equal(t, "the owners' namespace", owners.NetNS, want)
	test.Equal(t, "PDs of the pod", owners.Owners[slices.IndexFunc(owners.Owners, func(o inventory.Owner) bool { return o.PodUID == somePod })].PDs, 2)

	s = test.Must(plain.Snapshot(t.Context()))(t)
	test.Equal(t, "without AllNamespaces", fmt.Sprint(names(s.Devices), s.Exclusive, s.Elsewhere), fmt.Sprintf("[%s] true [%s]", stays.Name, moves.Name))
	s = test.Must(openHost(t, inventory.Config{Filter: only(stays.Name)}).Snapshot(t.Context()))(t)
	test.Equal(t, "elsewhere, but filtered out", s.Elsewhere, nil)

	// The Host is open and its Watch under way, yet the pod's end brings the card home.
	p.Stop()
	awaitPlaces(t, plain, place(stays.Name, 0), place(moves.Name, 0))
	test.Equal(t, "the namespace at home", events.until("added "+moves.Name).Device.NetNS, nil)
}

func TestAllNamespacesFindsEachKindOfHolder(t *testing.T) {
	rdmatest.ExclusiveMode(t)
	mounted, opened := rdmatest.NewCard(t, rdmatest.EFA), rdmatest.NewCard(t, rdmatest.EFA)
	h := openHost(t, inventory.Config{AllNamespaces: true})

	mountPoint := filepath.Join(t.TempDir(), `a pod\1`)
	first := guest.NewPod(t)
	test.Check(t, os.WriteFile(mountPoint, nil, 0o600), unix.Mount(first.NetNS, mountPoint, "", unix.MS_BIND, ""))
	t.Cleanup(func() { test.Check(t, unix.Unmount(mountPoint, unix.MNT_DETACH)) })
	first.Stop()
	guest.Move(t, mounted.Index, mountPoint, "")

	// Only a thread leads to this one.
	p := newPod(t)
	inode := test.Must(p.ns.Stat())(t).Sys().(*syscall.Stat_t).Ino
	guest.Move(t, opened.Index, p.path, "")
	thread, leave := make(chan string), make(chan struct{})
	var inside sync.WaitGroup
	inside.Go(func() {
		p.run(func() {
			thread <- fmt.Sprintf("/proc/%d/task/%d/ns/net", os.Getpid(), unix.Gettid())
			<-leave
		})
	})
	defer inside.Wait()
	defer close(leave)
	threadPath := <-thread
	for range 2 { // The second time, the Host remembers.
		devices := snapshot(t, h)
		test.Equal(t, "places", places(devices), []string{place(mounted.Name, first.Inode), place(opened.Name, inode)})
		test.Equal(t, "paths", []string{devices[0].NetNS.Path, devices[1].NetNS.Path}, []string{mountPoint, threadPath})
	}

	// A runtime starts the sandbox after the device has moved. A later process is not the pod's.
	var older, newer *guest.Pod
	p.run(func() { older, newer = guest.StartIdle(t, 0), guest.StartIdle(t, 0) })
	guest.JoinCgroup(t, older.PID, guest.PodCgroup(somePod, sandbox))
	guest.JoinCgroup(t, newer.PID, guest.PodCgroup(strings.Repeat("f", 32), strings.Repeat("6", 64)))
	test.Equal(t, "the pod", snapshot(t, h)[1].NetNS.PodUID, somePod)
}

// Only a descriptor holds the namespace, as another reader's does after a pod has ended.
func TestAllNamespacesNamesWhatItCannotFind(t *testing.T) {
	rdmatest.ExclusiveMode(t)
	card, p := rdmatest.NewCard(t, rdmatest.EFA), newPod(t)
	guest.Move(t, card.Index, p.path, "")
	h := openHost(t, inventory.Config{AllNamespaces: true})
	s := test.Must(h.Snapshot(t.Context()))(t)
	test.Equal(t, "devices, and elsewhere", fmt.Sprint(names(s.Devices), s.Elsewhere), "[] ["+card.Name+"]")

	var process *guest.Pod
	p.run(func() { process = guest.StartIdle(t, 0) })
	test.Equal(t, "once a process is there", places(snapshot(t, h)), []string{place(card.Name, process.Inode)})
}

// Docker keeps such bind mounts in a directory that only root may enter.
func TestAllNamespacesBehindAClosedDirectory(t *testing.T) {
	if role() != "" {
		err := test.ErrOf(openHost(t, inventory.Config{AllNamespaces: true}).Snapshot(t.Context()))
		test.Equal(t, fmt.Sprint("incomplete, with the error ", err), errors.Is(err, rdmanl.ErrIncomplete), role() == "occupied")
		return
	}
	rdmatest.ExclusiveMode(t)
	card, p, mountPoint := rdmatest.NewCard(t, rdmatest.EFA), guest.NewPod(t), filepath.Join(t.TempDir(), "closed", "netns")
	test.Check(t, os.Mkdir(filepath.Dir(mountPoint), 0o700), os.WriteFile(mountPoint, nil, 0o600), unix.Mount(p.NetNS, mountPoint, "", unix.MS_BIND, ""))
	t.Cleanup(func() { test.Check(t, unix.Unmount(mountPoint, unix.MNT_DETACH)) })
	p.Stop()
	user := syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}, AmbientCaps: []uintptr{unix.CAP_SYS_ADMIN, unix.CAP_SYS_PTRACE}}
	passes(t, again(t, "empty", user))
	guest.Move(t, card.Index, mountPoint, "")
	passes(t, again(t, "occupied", user))
}

// As under nsenter -t 1 -n from a pod, /sys stays the pod's.
func TestCardOnTheHostWithAPodsSysfs(t *testing.T) {
	for mode, set := range map[string]func(rdmatest.TB){"shared": func(rdmatest.TB) {}, "exclusive": rdmatest.ExclusiveMode} {
		t.Run(mode, func(t *testing.T) {
			set(t)
			rdmatest.NewCard(t, rdmatest.MLX5InfiniBand)
			want, got := snapshot(t, openHost(t, inventory.Config{}))[0], snapshot(t, openHost(t, inventory.Config{SysRoot: newPod(t).sysRoot}))[0]
			test.Equal(t, "the card", whole(got), whole(want))
			test.Equal(t, "its IPoIB interface", got.Ports[0].Netdev, want.Ports[0].Netdev)
		})
	}
}

// killAtFsopen installs a seccomp filter like that of a systemd service.
func killAtFsopen(t *testing.T) {
	filter := []unix.SockFilter{
		{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS}, {Code: unix.BPF_JMP | unix.BPF_JEQ, K: unix.SYS_FSOPEN, Jf: 1},
		{Code: unix.BPF_RET, K: unix.SECCOMP_RET_KILL_PROCESS}, {Code: unix.BPF_RET, K: unix.SECCOMP_RET_ALLOW},
	}
	program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	_, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, unix.SECCOMP_FILTER_FLAG_TSYNC, uintptr(unsafe.Pointer(&program)))
	test.Equal(t, "seccomp's errno", errno, 0)
}

func TestCardInAPodFromASandbox(t *testing.T) {
	switch kind, path, _ := strings.Cut(role(), " "); kind {
	case "filtered":
		killAtFsopen(t)
		test.Check(t, snapshot(t, openHost(t, inventory.Config{SysRoot: path}))[0].Err)
		return
	case "filtered-outside":
		killAtFsopen(t)
		ns := test.Must(os.Open(path))(t)
		err := snapshot(t, openHost(t, inventory.Config{NetNS: int(ns.Fd())}))[0].Err
		test.ErrorIs(t, "the host's sysfs", err, errors.ErrUnsupported)
		test.Contains(t, err.Error(), "seccomp filter")
		return
	case "dropped":
		ns := test.Must(os.Open(path))(t)
		h := openHost(t, inventory.Config{NetNS: int(ns.Fd())})
		test.Check(t, ns.Close(), syscall.Setuid(nobody))
		test.Check(t, snapshot(t, h)[0].Err)
		return
	}
	rdmatest.ExclusiveMode(t)
	card, p := rdmatest.NewCard(t, rdmatest.EFA), newPod(t)
	guest.Move(t, card.Index, p.path, "")
	passes(t, again(t, "dropped "+p.path, syscall.SysProcAttr{}))
	passes(t, again(t, "filtered-outside "+p.path, syscall.SysProcAttr{}))
	p.run(func() { passes(t, again(t, "filtered "+p.sysRoot, syscall.SysProcAttr{})) })
}

func TestTwoCardsWithOneName(t *testing.T) {
	rdmatest.ExclusiveMode(t)
	host, away := rdmatest.NewCard(t, rdmatest.MLX5InfiniBand), rdmatest.NewCard(t, rdmatest.MLX5InfiniBand)
	p := guest.NewPod(t)
	guest.Move(t, away.Index, p.NetNS, "")
	ns := test.Must(os.Open(p.NetNS))(t)
	defer ns.Close()
	inPod := test.Must(rdmanl.Open(&rdmanl.Config{NetNS: int(ns.Fd())}))(t)
	defer inPod.Close()
	if err := inPod.Rename(rdmanl.RenameReq{DevIndex: away.Index, DevName: host.Name}); !guest.KernelAtLeast(7, 3) {
		test.ErrorIs(t, "names are still unique on the host", err, syscall.EEXIST)
		return
	}

	all := openHost(t, inventory.Config{AllNamespaces: true})
	devices := test.Must(all.Find(t.Context(), host.Name))(t)
	test.Equal(t, "places", places(devices), []string{place(host.Name, 0), place(host.Name, p.Inode)})
	devices = append(devices, snapshot(t, openHost(t, inventory.Config{}))[0], snapshot(t, openHost(t, inventory.Config{NetNS: int(ns.Fd())}))[0])
	for i, d := range devices {
		card, conn := []*rdmatest.Card{host, away}[i%2], []*rdmanl.Conn{guest.OpenConn(t), inPod}[i%2]
		test.Equal(t, "the PCI address", d.PCI.Address, card.PCIAddress)
		test.Equal(t, "the kinds of node", nodeKinds(d), []inventory.NodeKind{inventory.NodeUverbs, inventory.NodeISSM, inventory.NodeUMAD, inventory.NodeRDMACM})
		own := test.Must(conn.Chardev(rdmanl.ChardevReq{DevIndex: &card.Index, ChardevType: "uverbs"}))(t)
		test.Equal(t, "the uverbs node", d.Nodes[0].Path, "/dev/infiniband/"+own.Name)
	}
	test.Equal(t, "elsewhere", test.Must(openHost(t, inventory.Config{}).Snapshot(t.Context()))(t).Elsewhere, []string{host.Name})
	test.ErrorIs(t, "GIDs", test.ErrOf(all.GIDs(t.Context(), host.Name, 1)), os.ErrInvalid)
	test.ErrorIs(t, "WaitActive", all.WaitActive(t.Context(), host.Name, 1), os.ErrInvalid)
}

// As under nsenter -n, /sys stays the host's.
func TestCardInAPodWithTheHostsSysfs(t *testing.T) {
	if role() != "" {
		d := snapshot(t, openHost(t, inventory.Config{}))[0]
		fails(t, d.Err, errors.ErrUnsupported, "another network namespace", "CAP_SYS_ADMIN")
		fails(t, readBack(t, d).Err, errors.ErrUnsupported)
		test.Equal(t, "netlink's part without sysfs's", d.Ports[0].Counters != nil && d.PCI == nil, true)
		return
	}
	rdmatest.ExclusiveMode(t)
	card := rdmatest.NewCard(t, rdmatest.MLX5RoCE)
	want, p := whole(snapshot(t, openHost(t, inventory.Config{}))[0]), newPod(t)
	moveCard(t, card, p.path, "")
	for what, config := range map[string]inventory.Config{"NetNS": {NetNS: int(p.ns.Fd())}, "transient": {NetNS: int(p.ns.Fd()), Transient: true}} {
		test.Equal(t, what, whole(snapshot(t, openHost(t, config))[0]), want)
	}
	p.run(func() {
		test.Equal(t, "from inside", whole(snapshot(t, openHost(t, inventory.Config{}))[0]), want)
		passes(t, again(t, "nobody", syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}))
	})
}

// Only the GUID that sysfs shows is imitated, by a bind mount: the adapter's cards have distinct ones.
func TestTwinCardInTheWrongSysfs(t *testing.T) {
	if address, sysRoot, _ := strings.Cut(role(), " "); address != "" {
		d := snapshot(t, openHost(t, inventory.Config{}))[0]
		fails(t, d.Err, errors.ErrUnsupported, "another network namespace")
		test.Equal(t, "the twin's function", d.PCI, nil)
		test.Equal(t, "in its own sysfs", snapshot(t, openHost(t, inventory.Config{SysRoot: sysRoot}))[0].PCI.Address, address)
		return
	}
	rdmatest.ExclusiveMode(t)
	host, away, p := rdmatest.NewCard(t, rdmatest.EFA), rdmatest.NewCard(t, rdmatest.EFA), newPod(t)
	guest.Move(t, away.Index, p.path, "")
	var err error
	p.run(func() { err = guest.OpenConn(t).Rename(rdmanl.RenameReq{DevIndex: away.Index, DevName: host.Name}) })
	if !guest.KernelAtLeast(7, 3) {
		test.ErrorIs(t, "names are still unique on the host", err, syscall.EEXIST)
		return
	}
	guid := "/class/infiniband/" + host.Name + "/node_guid"
	test.Check(t, err, unix.Mount(p.sysRoot+guid, "/sys"+guid, "", unix.MS_BIND, ""))
	t.Cleanup(func() { test.Check(t, unix.Unmount("/sys"+guid, 0)) })
	p.runAsNobody(away.PCIAddress + " " + p.sysRoot)
}

func TestSharedCardFromAPod(t *testing.T) {
	if role() != "" {
		d := snapshot(t, openHost(t, inventory.Config{}))[0]
		test.Equal(t, "with the host's sysfs", fmt.Sprint(d.Ports[0].Netdev, d.UnreadOf(inventory.PartIPoIB, 1).Kind), "hidden")
		test.Equal(t, "with its own", snapshot(t, openHost(t, inventory.Config{SysRoot: role()}))[0].Ports[0].Netdev, "net1")
		return
	}
	card, p := adaptertest.NewCard(t, rdmatest.MLX5InfiniBand), newPod(t)
	h := openHost(t, inventory.Config{NetNS: int(p.ns.Fd())})
	port := snapshot(t, h)[0].Ports[0]
	test.Equal(t, "the host's IPoIB interface", port.Netdev, "")
	test.Equal(t, "the host's sysfs gives the standard counters", port.StandardCounters != nil, true)
	guest.IP(t, "link set "+card.AddPartition(t, 0x8001)+" netns "+p.path+" name net1")
	test.Equal(t, "the pod's IPoIB interface", snapshot(t, h)[0].Ports[0].Netdev, "net1")
	p.runAsNobody(p.sysRoot)
}

func TestAllNamespacesWhilePodsComeAndGo(t *testing.T) {
	rdmatest.ExclusiveMode(t)
	stays, settled, wanders := rdmatest.NewCard(t, rdmatest.EFA), rdmatest.NewCard(t, rdmatest.EFA), rdmatest.NewCard(t, rdmatest.EFA)
	lasting := guest.NewPod(t)
	guest.Move(t, settled.Index, lasting.NetNS, "")
	all, plain := openHost(t, inventory.Config{AllNamespaces: true, Transient: true}), openHost(t, inventory.Config{})
	snapshot(t, plain)
	files := openFiles(t)

	done := make(chan struct{})
	var readers sync.WaitGroup
	readers.Go(func() {
		for {
			s, err := all.Snapshot(t.Context())
			if err != nil {
				t.Error(err)
				return
			}
			got := places(s.Devices)
			if len(got) < 2 || len(got) > 3 || !slices.Equal(got[:2], []string{place(stays.Name, 0), place(settled.Name, lasting.Inode)}) {
				t.Errorf("got the devices %q", got)
			} else if d := s.Devices[len(got)-1]; d.Err != nil && !errors.Is(d.Err, os.ErrNotExist) && !errors.Is(d.Err, syscall.EINVAL) {
				// A bare EINVAL is left if the card is back when the library asks why a request failed.
				t.Errorf("the card that moves: %v", d.Err)
			}
			select {
			case <-done:
				return
			case <-time.After(time.Millisecond):
			}
		}
	})
	for range test.Scale(5, 200) {
		p := guest.NewPod(t)
		guest.Move(t, wanders.Index, p.NetNS, "")
		p.Stop()
		awaitPlaces(t, plain, place(stays.Name, 0), place(wanders.Name, 0))
	}
	close(done)
	readers.Wait()
	// plain may keep three more idle sockets, and all keeps the sysfs of two namespaces.
	snapshot(t, all)
	test.Eventually(t, "no descriptor to be left", func() bool { return openFiles(t) <= files+5 })
}

func TestAllNamespacesRemembersAHungCard(t *testing.T) {
	rdmatest.ExclusiveMode(t)
	hung, sound, p := adaptertest.NewCard(t, rdmatest.EFA), rdmatest.NewCard(t, rdmatest.EFA), guest.NewPod(t)
	guest.Move(t, hung.Index, p.NetNS, "")
	guest.Move(t, sound.Index, p.NetNS, "")
	h := openHost(t, inventory.Config{AllNamespaces: true, Transient: true, Timeout: 2 * time.Second})
	end := hung.Inject(t, adaptertest.BlockGetStats, 1)
	for range 3 {
		devices := snapshot(t, h)
		test.ErrorIs(t, "the hung card", devices[0].Err, os.ErrDeadlineExceeded)
		test.Check(t, devices[1].Err)
	}
	test.Equal(t, "calls stuck in the driver", adaptertest.Blocked(t), 1)
	end()
	awaitPlaces(t, h, place(hung.Name, p.Inode), place(sound.Name, p.Inode))
}

// inodeOf returns 0 for the host's namespace.
func inodeOf(ns *inventory.NetNS) uint64 {
	if ns == nil {
		return 0
	}
	return ns.Inode
}
