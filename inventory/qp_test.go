//go:build linux

package inventory_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"runtime"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/internal/test/holder"
	"github.com/rdmanl/rdmanl/inventory"
	"github.com/rdmanl/rdmanl/rdmafake"
	"github.com/rdmanl/rdmanl/rdmatest"
)

// collectQPs returns the QPs, and all the errors joined.
func collectQPs(ctx context.Context, h *inventory.Host) (qps []inventory.QP, failures error) {
	for qp, err := range h.QPs(ctx) {
		if failures = errors.Join(failures, err); err == nil {
			qps = append(qps, qp)
		}
	}
	return qps, failures
}

func qpsOf(t *testing.T, h *inventory.Host) []inventory.QP {
	t.Helper()
	return test.Must(collectQPs(t.Context(), h))(t)
}

// agreesWithOwners insists that QPs and Owners give each owner the same QPs.
func agreesWithOwners(t *testing.T, h *inventory.Host) {
	t.Helper()
	type key struct {
		module string
		pid    int
	}
	got, want := make(map[key]inventory.Owner), make(map[key]inventory.Owner)
	for _, qp := range qpsOf(t, h) {
		o := qp.Owner
		row, ok := got[key{o.Module, o.PID}]
		if !ok {
			row = inventory.Owner{
				Kind: o.Kind, Module: o.Module, PID: o.PID, Command: o.Command, Cgroup: o.Cgroup,
				ContainerID: o.ContainerID, PodUID: o.PodUID, JobID: o.JobID, UID: o.UID, QPStates: qpStates{},
			}
		}
		row.QPs++
		row.QPStates[qp.State]++
		got[key{o.Module, o.PID}] = row
	}
	for _, o := range ownersOf(t, h) {
		if o.QPs > 0 {
			want[key{o.Module, o.PID}] = o
		}
	}
	test.Equal(t, "QPs by owner", got, want, cmpopts.IgnoreFields(inventory.Owner{}, "State", "LockedMemoryLimit", "LockedMemoryUnlimited", "CMIDs", "Listening",
		"Contexts", "PDs", "CQs", "MRs", "RegisteredBytes"))
}

func TestHandBuiltQPsAgreeWithOwners(t *testing.T) {
	for _, proc := range []string{busyProcfs(t).Root, t.TempDir()} {
		h, _ := hostWithObjects(t, inventory.Config{ProcRoot: proc}, busy())
		agreesWithOwners(t, h)
	}
}

// The keys are promised to stay, so they are spelt out.
func TestHandBuiltQPAsJSON(t *testing.T) {
	h, _ := hostWithObjects(t, inventory.Config{ProcRoot: busyProcfs(t).Root}, connected())
	qp := qpsOf(t, h)[0]
	test.Equal(t, "JSON", string(test.Must(json.Marshal(qp))(t)),
		`{"device_index":0,"device_name":"dev0","port":1,"qpn":17,"type":"RC","state":"RTS","remote_qpn":99,"sq_psn":0,"rq_psn":0,`+
			`"owner":{"kind":"process","pid":200,"command":"store","cgroup":"`+jobCgroup+`","job_id":"77","uid":100},`+
			`"local_addr":"192.0.2.1:40000","peer_addr":"192.0.2.2:7174"}`)
	test.Equal(t, "read back", readBack(t, qp), qp)
}

// threeDevices returns a Host whose devices have two QPs each, out of order.
func threeDevices(t *testing.T) (*inventory.Host, *rdmafake.Kernel) {
	h, k := fakeHost(t, inventory.Config{}, roce(0, "dev0", ""), roce(1, "dev1", ""), roce(2, "dev2", ""))
	o := objects{qps: []rdmanl.QP{{QPN: 9}, {QPN: 1}}}
	o.showTo(h)
	return h, k
}

// yielded describes what a loop sees, and calls body each time. Every error must
// match kind.
func yielded(ctx context.Context, t *testing.T, h *inventory.Host, kind error, body func()) (text string) {
	t.Helper()
	for qp, err := range h.QPs(ctx) {
		if err != nil {
			fails(t, err, kind, qp.DeviceName)
			text += qp.DeviceName + ":error "
		} else {
			text += fmt.Sprint(qp.DeviceName, ":", qp.QPN, " ")
		}
		body()
	}
	return text
}

func TestHandBuiltQPsOfAFailingDevice(t *testing.T) {
	const whole = "dev0:1 dev0:9 dev1:1 dev1:9 dev2:1 dev2:9 "
	const without, after = "dev0:1 dev0:9 dev1:error dev2:1 dev2:9 ", "dev0:1 dev0:9 dev1:1 dev1:9 dev1:error dev2:1 dev2:9 "
	synctest.Test(t, func(t *testing.T) {
		h, k := threeDevices(t)
		slowly := func() { time.Sleep(time.Hour) }
		test.Equal(t, "a slow loop", yielded(t.Context(), t, h, nil, slowly), whole)
		for list, want := range map[request]string{listQPs: without, listCMIDs: after, listPDs: after} {
			intercept(k, failing(list, 1))
			test.Equal(t, fmt.Sprintf("%+v fails", list), yielded(t.Context(), t, h, errDriver, slowly), want)
		}
		intercept(k, failing(listDevices, noDevice))
		test.Equal(t, "no list", yielded(t.Context(), t, h, errDriver, slowly), ":error ")

		intercept(k, refusing{}.before)
		k.Device("dev1").AddOwner(inventory.Owner{PID: 100, QPs: 1})
		k.Device("dev1").Hang(rdmafake.QueryQP)
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		test.Equal(t, "the deadline comes first", yielded(ctx, t, h, context.DeadlineExceeded, slowly), without)
		test.Equal(t, "the device hangs", yielded(t.Context(), t, h, os.ErrDeadlineExceeded, slowly), without)
	})
}

func TestHandBuiltQPsOfAShortListOfDevices(t *testing.T) {
	h, _ := threeDevices(t)
	listAs(h, "dev1", "dev2")
	test.Equal(t, "yielded", yielded(t.Context(), t, h, rdmanl.ErrIncomplete, func() {}), "dev0:1 dev0:9 dev2:1 dev2:9 :error ")
}

func TestHandBuiltQPsEndEarly(t *testing.T) {
	h, _ := threeDevices(t)
	for _, err := range h.QPs(t.Context()) {
		test.Check(t, err)
		break // The runtime panics if the iterator goes on.
	}
	ctx, cancel := context.WithCancel(t.Context())
	test.Equal(t, "cancelled", yielded(ctx, t, h, context.Canceled, cancel), "dev0:1 :error ")
	test.Equal(t, "closed", yielded(t.Context(), t, h, os.ErrClosed, func() { test.Check(t, h.Close()) }), "dev0:1 :error ")
	test.Equal(t, "the zero Host", yielded(t.Context(), t, new(inventory.Host), os.ErrClosed, func() {}), ":error ")
}

func TestHandBuiltQPsMemory(t *testing.T) {
	const count = 100_000
	d := connected()
	qp, id := d.qps[0], d.cmIDs[0]
	d.qps, d.cmIDs = nil, nil
	for i := range uint32(count) {
		qp.QPN, id.ID, id.QPN = i+2, i, test.Ptr(i+2)
		d.qps, d.cmIDs = append(d.qps, qp), append(d.cmIDs, id)
	}
	h, _ := hostWithObjects(t, inventory.Config{ProcRoot: busyProcfs(t).Root}, d)
	heap := func() int64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	before, peers := heap(), 0
	for qp, err := range h.QPs(t.Context()) {
		test.Check(t, err)
		if peers == 0 {
			if each := (heap() - before) / count; each > 128 {
				t.Errorf("the loop holds %d bytes for each QP", each)
			}
		}
		if qp.PeerAddr.IsValid() {
			peers++
		}
	}
	test.Equal(t, "QPs with a peer", peers, count)
}

func TestQPs(t *testing.T) {
	dev := rdmatest.New(t)
	p := holder.Start(t, dev, "train", 1, 1)
	p.AddOrphans(t, 1, 0)
	p.AddFailed(t, 1)
	h := openHost(t, inventory.Config{Filter: only(dev.Name)})
	var got []string
	for _, qp := range qpsOf(t, h) {
		got = append(got, fmt.Sprint(qp.Type, " ", qp.State, " ", qp.Owner.Module, qp.Owner.Command))
		if qp.DeviceIndex != dev.Index || qp.DeviceName != dev.Name || qp.RemoteQPN != nil || qp.PeerAddr.IsValid() {
			t.Errorf("want a QP of %s without a peer: %+v", dev.Name, qp)
		}
	}
	test.Equal(t, "QPs", got, []string{"GSI RTS ib_core", "RC RESET train", "RC RESET train", "RC ERR train"})
	agreesWithOwners(t, h)
}
