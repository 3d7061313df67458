//go:build linux

package inventory_test

import (
	"fmt"
	"net/netip"
	"testing"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/inventory"
)

// connected returns one connection of process 200 of busyProcfs. Two of its threads
// made the QP and the CM ID.
func connected() *objects {
	d := new(objects)
	rc := uint8(rdmanl.QPTypeRC)
	d.qps = []rdmanl.QP{{Port: 1, QPN: 17, Type: rc, State: uint8(rdmanl.QPStateRTS), RemoteQPN: test.Ptr[uint32](99), PID: 201}}
	d.cmIDs = []rdmanl.CMID{{
		Port: 1, ID: 5, State: uint8(rdmanl.CMStateConnect), QPN: test.Ptr[uint32](17), QPType: &rc, PID: 200,
		Src: netip.MustParseAddrPort("192.0.2.1:40000"), Dst: netip.MustParseAddrPort("192.0.2.2:7174"),
	}}
	return d
}

// rival returns a second CM ID that names the same QP.
func rival(id rdmanl.CMID, thread uint32) rdmanl.CMID {
	id.ID, id.PID, id.Dst = id.ID+1, thread, netip.MustParseAddrPort("192.0.2.3:1")
	return id
}

func TestHandBuiltPeers(t *testing.T) {
	type (
		qp = rdmanl.QP
		id = rdmanl.CMID
	)
	const (
		failed, ended = uint8(rdmanl.QPStateErr), uint8(rdmanl.CMStateDisconnect)
		ud            = uint8(rdmanl.QPTypeUD)
	)
	proc := busyProcfs(t).Root
	for name, tt := range map[string]struct {
		change func(*qp, *id)
		known  bool
	}{
		"connected":                              {func(*qp, *id) {}, true},
		"failed":                                 {func(q *qp, _ *id) { q.State = failed }, true},
		"failed and disconnected":                {func(q *qp, c *id) { q.State, c.State = failed, ended }, true},
		"iWARP":                                  {func(q *qp, _ *id) { q.Port, q.RemoteQPN = 0, new(uint32) }, true},
		"a module's":                             {func(q *qp, c *id) { q.KernName, c.KernName = "nvme_rdma", "nvme_rdma" }, true},
		"made by rdma_cm for a module":           {func(q *qp, c *id) { q.KernName, c.KernName = "rdma_cm", "nvme_rdma" }, true},
		"rdma_cm's, and a process's CM ID":       {func(q *qp, _ *id) { q.KernName = "rdma_cm" }, false},
		"another module's CM ID":                 {func(q *qp, c *id) { q.KernName, c.KernName = "smc", "nvme_rdma" }, false},
		"another process's CM ID":                {func(_ *qp, c *id) { c.PID = 100 }, false},
		"the CM ID's thread exited":              {func(_ *qp, c *id) { c.PID = 0 }, false},
		"both owners are unknown":                {func(q *qp, c *id) { q.PID, c.PID = 0, 0 }, false},
		"another QP's CM ID":                     {func(_ *qp, c *id) { *c.QPN = 18 }, false},
		"another port's CM ID":                   {func(_ *qp, c *id) { c.Port = 2 }, false},
		"a QP of another type":                   {func(q *qp, _ *id) { q.Type = ud }, false},
		"UD":                                     {func(q *qp, c *id) { q.Type, *c.QPType = ud, ud }, false},
		"a listener":                             {func(_ *qp, c *id) { c.State, c.QPN, c.QPType = uint8(rdmanl.CMStateListen), nil, nil }, false},
		"not yet connecting":                     {func(_ *qp, c *id) { c.State = uint8(rdmanl.CMStateRouteResolved) }, false},
		"a new QP has the number":                {func(q *qp, _ *id) { q.State = uint8(rdmanl.QPStateReset) }, false},
		"a QP in INIT has the number":            {func(q *qp, _ *id) { q.State = uint8(rdmanl.QPStateInit) }, false},
		"the QP outlives the CM ID's connection": {func(_ *qp, c *id) { c.State = ended }, false},
	} {
		d := connected()
		tt.change(&d.qps[0], &d.cmIDs[0])
		h, _ := hostWithObjects(t, inventory.Config{ProcRoot: proc}, d)
		var want [2]netip.AddrPort
		if tt.known {
			want = [2]netip.AddrPort{d.cmIDs[0].Src, d.cmIDs[0].Dst}
		}
		got := qpsOf(t, h)[0]
		test.Equal(t, name, [2]netip.AddrPort{got.LocalAddr, got.PeerAddr}, want)
	}
}

// The CM IDs are listed before and after the QPs.
func TestHandBuiltPeersOfReusedNumbers(t *testing.T) {
	type ids = []rdmanl.CMID
	own := connected().cmIDs[0]
	second, foreign, orphan, unrelated := rival(own, 200), rival(own, 100), rival(own, 0), rival(own, 200)
	unrelated.ID, unrelated.QPN = 9, test.Ptr[uint32](18)
	retargeted := own
	retargeted.QPN = unrelated.QPN
	proc := busyProcfs(t).Root
	for name, tt := range map[string]struct {
		before, after ids
		want          netip.AddrPort
	}{
		"another process's comes first":  {ids{foreign, own}, ids{foreign, own}, own.Dst},
		"another process's comes last":   {ids{own, foreign}, ids{own, foreign}, own.Dst},
		"another connection ends":        {ids{own, unrelated}, ids{own}, own.Dst},
		"two of one process":             {before: ids{own, second}, after: ids{own, second}},
		"one of an unknown owner":        {before: ids{orphan, own}, after: ids{orphan, own}},
		"reconnected meanwhile":          {before: ids{own}, after: ids{second}},
		"connected meanwhile":            {before: ids{unrelated}, after: ids{unrelated, own}},
		"a second one came":              {before: ids{own}, after: ids{own, second}},
		"a second one went":              {before: ids{own, second}, after: ids{own}},
		"the CM ID had named another QP": {before: ids{retargeted}, after: ids{own}},
	} {
		d := connected()
		d.cmIDs = tt.before
		d.atEnd = func(list request, _ func() error) error {
			if list == listQPs {
				d.cmIDs = tt.after
			}
			return nil
		}
		h, _ := hostWithObjects(t, inventory.Config{ProcRoot: proc}, d)
		test.Equal(t, name, qpsOf(t, h)[0].PeerAddr, tt.want)
	}
}

func TestHandBuiltShortListOfCMIDsGivesNoPeer(t *testing.T) {
	for _, short := range []int{1, 2} {
		d, lists := connected(), 0
		d.atEnd = func(list request, _ func() error) error {
			if list == listCMIDs {
				if lists++; lists == short {
					return rdmanl.ErrIncomplete
				}
			}
			return nil
		}
		h, _ := hostWithObjects(t, inventory.Config{ProcRoot: busyProcfs(t).Root}, d)
		qps, err := collectQPs(t.Context(), h)
		fails(t, err, rdmanl.ErrIncomplete, "dev0")
		test.Equal(t, "peer", qps[0].PeerAddr, netip.AddrPort{})
	}
}

func TestHandBuiltQPsOfKernelClients(t *testing.T) {
	for want, modules := range map[string][][]string{
		"nvme_rdma": {{"nvme_rdma"}, {"", "nvme_rdma"}, {"nvme_rdma", "nvme_rdma"}},
		"rdma_cm":   {nil, {""}, {"nvme_rdma", "rpcrdma"}, {"nvme_rdma", "rpcrdma", "nvme_rdma"}},
	} {
		for _, ofCMIDs := range modules {
			d := &objects{qps: []rdmanl.QP{{QPN: 17, KernName: "rdma_cm"}}}
			for i, module := range ofCMIDs { // None of them has connected yet.
				d.cmIDs = append(d.cmIDs, rdmanl.CMID{ID: uint32(i), QPN: test.Ptr[uint32](17), KernName: module})
			}
			h, _ := hostWithObjects(t, inventory.Config{}, d)
			test.Equal(t, fmt.Sprintf("the owner with CM IDs of %q", ofCMIDs), qpsOf(t, h)[0].Owner.Module, want)
			agreesWithOwners(t, h)
		}
	}
}
