//go:build linux

package inventory_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/internal/test/filetree"
	"github.com/rdmanl/rdmanl/internal/test/guest"
	"github.com/rdmanl/rdmanl/internal/test/holder"
	"github.com/rdmanl/rdmanl/inventory"
	"github.com/rdmanl/rdmanl/rdmafake"
	"github.com/rdmanl/rdmanl/rdmatest"
)

var (
	containerID = strings.Repeat("0123abcd", 8)
	podUID      = "11111111-2222-3333-4444-555555555555"
	cgroup      = "/kubepods/pod" + podUID + "/" + containerID
	jobCgroup   = "/slurm/uid_100/job_77/step_0"
	rootUID     = test.Ptr[uint32](0)
)

type qpStates = map[rdmanl.QPState]int

// busyThreads gives the process of each thread.
var busyThreads = map[int]int{100: 100, 101: 100, 200: 200, 201: 200}

// busy returns objects that busyThreads have made.
func busy() *objects {
	id := test.Ptr[uint32]
	rts, reset := uint8(rdmanl.QPStateRTS), uint8(0)
	d := new(objects)
	d.contexts = []rdmanl.Context{
		{ID: 0, PID: 100},
		{ID: 1}, // its thread has exited, but that of its CQ has not
		{ID: 2}, // no thread is left
	}
	d.pds = []rdmanl.PD{
		{ID: 0, CtxN: id(0)},
		{ID: 1, CtxN: id(1)},
		{ID: 2, CtxN: id(2)},
		{ID: 3, KernName: "ib_core"},
		{ID: 4, CtxN: id(0), PID: 200}, // made through a shared descriptor
	}
	d.cqs = []rdmanl.CQ{{ID: 0, CtxN: id(1), PID: 201}, {ID: 1, KernName: "ib_core"}}
	d.qps = []rdmanl.QP{
		{PDN: id(0), PID: 100, State: rts},
		{PDN: id(0), PID: 101, State: rts},
		{PDN: id(0), State: reset},
		{PDN: id(0), PID: exitedThread, State: reset}, // exited after the list was made
		{PDN: id(1), State: rts},
		{PDN: id(4), State: rts},
		{PDN: id(2), State: rts},
		{KernName: "ib_core", State: rts},
	}
	d.mrs = []rdmanl.MR{
		{PDN: id(0), PID: 101, Length: 4096},
		{PDN: id(0), Length: 100},
		{PDN: id(1), Length: math.MaxUint64},
		{PDN: id(1), Length: 1},
	}
	return d
}

// busyProcfs shows the processes of busyThreads.
func busyProcfs(t *testing.T) filetree.Tree {
	proc := filetree.New(t)
	for thread, pid := range busyThreads {
		proc.Put(fmt.Sprint(thread), "status", fmt.Sprintf("Name:\tTgid:\\n7\nUmask:\t0022\nTgid:\t%d\nPid:\t%d\nUid:\t%d\t9", pid, thread, pid-100), "comm", "worker")
	}
	proc.Put("100", "comm", "train\x1b\xff", "cgroup", "0::"+cgroup)
	proc.Put("200", "comm", "store", "cgroup", "3:rdma:/\n2:memory:"+jobCgroup+"\n0::/")
	return proc
}

func TestHandBuiltOwners(t *testing.T) {
	h, k := hostWithObjects(t, inventory.Config{ProcRoot: busyProcfs(t).Root}, busy())

	devices, err := h.Owners(t.Context())
	test.Check(t, err)
	test.Check(t, devices[0].Err)
	test.Equal(t, "owners", devices[0].Owners, []inventory.Owner{
		{
			Kind: inventory.OwnerProcess, PID: 100, Command: "train\x1b\xff", Cgroup: cgroup, ContainerID: containerID, PodUID: podUID, UID: rootUID,
			Contexts: 1, PDs: 1, QPs: 4, QPStates: qpStates{rdmanl.QPStateRTS: 2, 0: 2}, MRs: 2, RegisteredBytes: 4196,
		},
		{
			Kind: inventory.OwnerProcess, PID: 200, Command: "store", Cgroup: jobCgroup, JobID: "77", UID: test.Ptr[uint32](100),
			Contexts: 1, PDs: 2, CQs: 1, QPs: 2, QPStates: qpStates{rdmanl.QPStateRTS: 2}, MRs: 2, RegisteredBytes: math.MaxUint64,
		},
		{Kind: inventory.OwnerKernel, Module: "ib_core", PDs: 1, CQs: 1, QPs: 1, QPStates: qpStates{rdmanl.QPStateRTS: 1}},
		{Kind: inventory.OwnerUnknown, Contexts: 1, PDs: 1, QPs: 1, QPStates: qpStates{rdmanl.QPStateRTS: 1}},
	})

	test.Equal(t, "read back from JSON", readBack(t, devices[0].Owners[1:]), devices[0].Owners[1:])
	devices[0].Owners, devices[0].Duration = devices[0].Owners[:1], 0
	encoded, err := json.Marshal(devices[0])
	test.Check(t, err)
	test.Equal(t, "JSON", string(encoded), `{"index":0,"name":"dev0","node_guid":"0000:0000:0000:1000","owners":[{"kind":"process","pid":100,"command":"train\u001b\ufffd",`+
		`"cgroup":"`+cgroup+`","container_id":"`+containerID+`","pod_uid":"`+podUID+`","uid":0,`+
		`"contexts":1,"pds":1,"cqs":0,"qps":4,"qp_states":{"RESET":2,"RTS":2},"mrs":2,"registered_bytes":4196}]}`)

	intercept(k, failing(listMRs, 0))
	devices, err = h.Owners(t.Context())
	test.Check(t, err)
	fails(t, devices[0].Err, errDriver, "dev0")
	test.Equal(t, "QPs counted although MRs failed", devices[0].Owners[0].QPs, 4)
}

func TestHandBuiltOwnersWithoutProcfs(t *testing.T) {
	h, k := hostWithObjects(t, inventory.Config{ProcRoot: missing(t)}, busy())
	devices, err := h.Owners(t.Context())
	test.Check(t, err)
	fails(t, readBack(t, devices[0]).Err, errors.ErrUnsupported, "no names")
	qps, err := collectQPs(t.Context(), h)
	fails(t, err, errors.ErrUnsupported, "no names")
	test.Equal(t, "QPs", len(qps), len(busy().qps))
	var got []string
	for _, o := range devices[0].Owners {
		got = append(got, fmt.Sprint(o.Kind, " ", o.PID, " ", o.QPs, o.Command))
	}
	test.Equal(t, "kind, PID and QPs", got, []string{"process 100 5", "process 201 1", "kernel 0 1", "unknown 0 1"})

	intercept(k, refusing{listMRs: rdmanl.ErrIncomplete}.before)
	fails(t, test.Must(h.Owners(t.Context()))(t)[0].Err, rdmanl.ErrIncomplete)
}

// makeCgroup returns the directory of a new cgroup of version 2.
func makeCgroup(t *testing.T, path string) string { return makeCgroupAt(t, "/sys/fs/cgroup"+path) }

// makeCgroupAt makes a directory and those above it, until the end of the test.
func makeCgroupAt(t *testing.T, dir string) string {
	if _, err := os.Stat(dir); err != nil {
		makeCgroupAt(t, filepath.Dir(dir))
		test.Check(t, os.Mkdir(dir, 0o755))
		t.Cleanup(func() { test.Eventually(t, dir+" is empty", func() bool { return os.Remove(dir) == nil }) })
	}
	return dir
}

// Mooncake 1845, ceems 81: who leaks 20,000 QPs?
func TestOwners(t *testing.T) {
	guest.Require(t)
	dev := rdmatest.New(t)
	dir := makeCgroup(t, cgroup)
	each := test.Scale(100, 5000)
	leaker := holder.Start(t, dev, "leaker\x1b[2J", each, 0)
	// On Linux 5.10 a QP has the thread of its PD, so only an MR can show a live one.
	orphanMRs := 1
	if !guest.KernelAtLeast(6, 1) {
		orphanMRs = 0
	}
	leaker.AddOrphans(t, each, orphanMRs)
	leaker.Add(t, each, 1-orphanMRs)
	leaker.AddOrphans(t, each, 0)
	test.Check(t, os.WriteFile(dir+"/cgroup.procs", fmt.Append(nil, leaker.PID), 0))
	modest := holder.Start(t, dev, "modest", 10, 1)
	holder.Start(t, dev, "threadless", 0, 0).AddOrphans(t, 0, 1)

	h := openHost(t, inventory.Config{Filter: only(dev.Name)})
	owners := ownersOf(t, h)
	if len(owners) != 4 {
		t.Fatalf("want four owners: %+v", owners)
	}
	holding := func(o inventory.Owner, qps int) inventory.Owner {
		o.Contexts, o.PDs, o.CQs, o.MRs, o.RegisteredBytes = 1, 1, 1, 1, holder.MRSize
		if qps > 0 {
			o.QPs, o.QPStates = qps, qpStates{rdmanl.QPStateReset: qps}
		}
		return o
	}
	test.Equal(t, "owners", owners, []inventory.Owner{
		holding(inventory.Owner{Kind: inventory.OwnerProcess, PID: leaker.PID, Command: "leaker\x1b[2J", Cgroup: cgroup, ContainerID: containerID, PodUID: podUID, UID: rootUID}, 4*each),
		holding(inventory.Owner{Kind: inventory.OwnerProcess, PID: modest.PID, Command: "modest", Cgroup: "/", UID: rootUID}, 10),
		{Kind: inventory.OwnerKernel, Module: "ib_core", PDs: 1, CQs: 1, QPs: 1, QPStates: qpStates{rdmanl.QPStateRTS: 1}},
		holding(inventory.Owner{Kind: inventory.OwnerUnknown}, 0),
	}, cmpopts.IgnoreFields(inventory.Owner{}, "State", "LockedMemoryLimit", "LockedMemoryUnlimited"))

	addsUp(t, h, owners)
}

// addsUp insists that the owners hold all that the Host's first device counts.
func addsUp(t *testing.T, h *inventory.Host, owners []inventory.Owner) {
	t.Helper()
	totals := make(map[string]int)
	for _, o := range owners {
		for kind, n := range map[string]int{"ctx": o.Contexts, "pd": o.PDs, "cq": o.CQs, "qp": o.QPs, "mr": o.MRs, "cm_id": o.CMIDs} {
			totals[kind] += n
		}
	}
	resources := snapshot(t, h)[0].Resources
	for kind, n := range totals {
		test.Equal(t, kind, uint64(n), resources[kind].Used)
	}
}

// rdma_exporter 13: a stuck call hung the scrape and leaked goroutines.
func TestCancelDuringALargeList(t *testing.T) {
	dev := rdmatest.New(t)
	qps := test.Scale(600, 20_000)
	dev.Hold(t, rdmatest.QPs, qps)
	goroutines, files := runtime.NumGoroutine(), openFiles(t)
	h := openHost(t, inventory.Config{Filter: only(dev.Name)})
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	returned := make(chan struct{})
	var seen atomic.Int64
	spyOn(h, func(op string, _ uint32) {
		if op == "QP" && seen.Add(1) == 10 {
			cancel()
			<-returned // Owners must not wait for the list
		}
	})
	_, err := h.Owners(ctx)
	close(returned)
	fails(t, err, context.Canceled)

	devices, err := h.Owners(t.Context())
	test.Check(t, err)
	test.Check(t, devices[0].Err)
	test.Equal(t, "QPs in the next call", devices[0].Owners[0].QPs, qps)
	const mostInADatagram = 500
	if first := seen.Load() - int64(qps+1); first < 10 || first > mostInADatagram {
		t.Errorf("the cancelled call read %d QPs, want no more than one datagram has", first)
	}
	snapshot(t, h)
	test.Check(t, h.Close())
	settlesAtGoroutines(t, goroutines)
	test.Eventually(t, "no descriptor is left", func() bool { return openFiles(t) <= files })
}

// slowPass returns an atEnd that reads more datagrams of QPs, which take 10 ms each.
// It calls read after each.
func slowPass(datagrams int, read func()) func(request, func() error) error {
	return func(list request, step func() error) error {
		for i := 0; list == listQPs && i < datagrams; i++ {
			if err := step(); err != nil {
				return err
			}
			time.Sleep(10 * time.Millisecond)
			read()
		}
		return nil
	}
}

func TestHandBuiltOwnersTimeout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		o := &objects{atEnd: slowPass(90, func() {})}
		h, _ := hostWithObjects(t, inventory.Config{Timeout: 200 * time.Millisecond}, o)
		ownersOf(t, h) // A pass that yields nothing for longer than Timeout is no hang.

		datagrams := 0
		o.atEnd = slowPass(91, func() {
			if datagrams++; datagrams == 91 {
				<-t.Context().Done()
			}
		})
		d := test.Must(h.Owners(t.Context()))(t)[0]
		fails(t, d.Err, os.ErrDeadlineExceeded)
		test.Equal(t, "time to notice a hang after 900 ms of progress", d.Duration.Round(100*time.Millisecond), 1100*time.Millisecond)
	})
}

func TestHandBuiltCancelledListStops(t *testing.T) {
	for _, name := range []string{"Owners", "QPs"} {
		synctest.Test(t, func(t *testing.T) {
			var datagrams atomic.Int32
			o := busy()
			o.atEnd = slowPass(1000, func() { datagrams.Add(1) })
			h, _ := hostWithObjects(t, inventory.Config{}, o)
			ctx, cancel := context.WithCancel(t.Context())
			time.AfterFunc(35*time.Millisecond, cancel)
			fails(t, test.ErrOf(callsOf("dev0", "eth0", "")[name](ctx, h)), context.Canceled)
			time.Sleep(time.Minute)
			test.Equal(t, "datagrams read by "+name, datagrams.Load(), 4)
		})
	}
}

func TestHandBuiltProcessExitsDuringOwners(t *testing.T) {
	o := &objects{contexts: []rdmanl.Context{{PID: exitedThread}}, qps: []rdmanl.QP{{PID: exitedThread}}}
	before, midway := filetree.New(t), filetree.New(t)
	midway.Put(fmt.Sprint(exitedThread), "status", fmt.Sprint("Name:\tx\nTgid:\t", exitedThread))
	for _, proc := range []filetree.Tree{before, midway} {
		h, _ := hostWithObjects(t, inventory.Config{ProcRoot: proc.Root}, o)
		test.Equal(t, "owners", ownersOf(t, h), []inventory.Owner{{Kind: inventory.OwnerUnknown, Contexts: 1, QPs: 1, QPStates: qpStates{0: 1}}})
	}
}

// The exporter publishes the rows of a list that is only incomplete.
func TestHandBuiltIncompleteListHidesNoFailure(t *testing.T) {
	h, k := fakeHost(t, inventory.Config{}, roce(0, "dev0", "eth0"))
	intercept(k, refusing{listCQs: rdmanl.ErrIncomplete, listQPs: errDriver}.before)
	err := test.Must(h.Owners(t.Context()))(t)[0].Err
	fails(t, err, errDriver)
	test.Equal(t, "only incomplete", errors.Is(err, rdmanl.ErrIncomplete), false)
}

func TestProcessExitsDuringOwners(t *testing.T) {
	dev := rdmatest.New(t)
	process := holder.Start(t, dev, "brief", 2, 0)
	h := openHost(t, inventory.Config{Filter: only(dev.Name)})
	spyOn(h, func(op string, _ uint32) {
		if op == "QP" {
			process.Kill()
		}
	})
	var kinds []inventory.OwnerKind
	for _, o := range ownersOf(t, h) {
		kinds = append(kinds, o.Kind)
	}
	slices.Sort(kinds)
	test.Equal(t, "kinds of owner", kinds, []inventory.OwnerKind{inventory.OwnerKernel, inventory.OwnerUnknown})
}

// A process that hidepid hides is neither an error nor taken for one that exited.
func TestOwnersUnderHidepid(t *testing.T) {
	if role() == "" {
		guest.Require(t)
		dev := rdmatest.New(t)
		holder.Start(t, dev, "hidden", 5, 1)
		for _, mode := range []string{"hidepid=1", "hidepid=2"} {
			passes(t, again(t, fmt.Sprintln(dev.Name, mode), syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNS}))
		}
		return
	}
	name, mode, _ := strings.Cut(strings.TrimSpace(role()), " ")
	test.Check(t, syscall.Mount("proc", "/proc", "proc", 0, mode), syscall.Setgroups(nil), syscall.Setgid(nobody), syscall.Setuid(nobody))
	o := ownersOf(t, openHost(t, inventory.Config{Filter: only(name)}))[0]
	if o.Kind != inventory.OwnerProcess || o.PID == 0 || o.Command != "" || o.UID != nil || o.State != "" || o.LockedMemoryLimit != nil || o.LockedMemoryUnlimited || o.QPs != 5 {
		t.Errorf("with %s, want a thread's ID and no command: %+v", mode, o)
	}
}

func TestHandBuiltOnlyQPsShort(t *testing.T) {
	for what, c := range map[string]struct {
		shortQPs bool
		errs     refusing
		want     bool
	}{
		"whole":              {false, nil, false},
		"short QPs":          {true, nil, true},
		"failed QPs":         {false, refusing{listQPs: errDriver}, false},
		"short QPs and MRs":  {true, refusing{listMRs: rdmanl.ErrIncomplete}, false},
		"short QPs and gone": {true, refusing{getDevice: syscall.EINVAL}, false},
	} {
		h, k := fakeHost(t, inventory.Config{}, roce(0, "dev0", "eth0"))
		k.Device("dev0").AddOwner(inventory.Owner{PID: 100, QPs: 2, MRs: 1})
		if c.shortQPs {
			k.Device("dev0").Fail(errDriver, rdmafake.QueryQP)
		}
		intercept(k, c.errs.before)
		test.Equal(t, what, test.Must(h.Owners(t.Context()))(t)[0].OnlyQPsShort, c.want)
	}
}

func TestHandBuiltChurnHidesNoListThatWasCutShort(t *testing.T) {
	cut := errors.Join(rdmanl.ErrIncomplete, syscall.EIO)
	for _, errs := range []map[request]error{{listMRs: rdmanl.ErrIncomplete, listQPs: cut}, {listMRs: cut, listQPs: rdmanl.ErrIncomplete}} {
		h, _ := hostWithObjects(t, inventory.Config{}, &objects{atEnd: func(list request, _ func() error) error { return errs[list] }})
		test.ErrorIs(t, "the device", test.Must(h.Owners(t.Context()))(t)[0].Err, syscall.EIO)
	}
}

func TestOwnersContexts(t *testing.T) {
	dev := rdmatest.New(t)
	holder.Start(t, dev, "holder", 2, 1)
	d := test.Must(openHost(t, inventory.Config{Filter: only(dev.Name)}).Owners(t.Context()))(t)[0]
	test.Check(t, d.Err)
	test.Equal(t, "command and contexts", fmt.Sprintln(d.Owners[0].Command, d.Owners[0].Contexts), "holder 1\n")
	test.Equal(t, "inferred", d.ContextsInferred, !guest.KernelAtLeast(5, 13))
}

func TestOmitDoesNotAffectOwners(t *testing.T) {
	owners := func(omit inventory.Part) []inventory.Owner {
		h, _ := hostWithObjects(t, inventory.Config{Omit: omit, ProcRoot: busyProcfs(t).Root}, busy())
		return test.Must(h.Owners(t.Context()))(t)[0].Owners
	}
	want := owners(0)
	if want[0].QPStates == nil {
		t.Fatalf("the largest owner has no QP states: %+v", want[0])
	}
	test.Equal(t, "owners", owners(^inventory.Part(0)), want)
}
