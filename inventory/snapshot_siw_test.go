//go:build linux && siw

package inventory_test

import (
	"errors"
	"os"
	"testing"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/internal/test/guest"
	"github.com/rdmanl/rdmanl/inventory"
	"github.com/rdmanl/rdmanl/rdmatest"
)

// node_exporter 3265: a device without counters took away the metrics of all.
// k8s-rdma-shared-dev-plugin 159: a device without umad was refused.
func TestUnsupportedIsNotGone(t *testing.T) {
	rxe, siw, doomed := rdmatest.New(t), rdmatest.NewSIW(t), rdmatest.NewSIW(t)
	h, conn := openHost(t, inventory.Config{}), guest.OpenConn(t)
	spyOn(h, func(op string, device uint32) {
		// The kernel answers EINVAL for both.
		if op == "Counters" && device == doomed.Index {
			if err := conn.DelLink(rdmanl.DelLinkReq{DevIndex: device}); err != nil {
				t.Error(err)
			}
		}
	})
	devices := snapshot(t, h)
	if d := entry(t, devices, rxe); d.Err != nil || d.Ports[0].Counters == nil {
		t.Errorf("rxe is not whole: %+v", d)
	}
	fails(t, entry(t, devices, doomed).Err, os.ErrNotExist)

	d := entry(t, devices, siw)
	test.Check(t, d.Err)
	test.Equal(t, "counters", d.Ports[0].Counters, nil)
	test.Equal(t, "traffic", d.Ports[0].Traffic, inventory.Traffic{})
	test.Equal(t, "protocol", d.Protocol, "iw")
	test.Equal(t, "nodes", nodeKinds(d), []inventory.NodeKind{inventory.NodeUverbs, inventory.NodeRDMACM})
	fails(t, h.SetOptionalCounters(t.Context(), siw.Name, 1, map[string]bool{"any": true}), errors.ErrUnsupported)
	_, err := h.RoCEv2Index(t.Context(), siw.Name, 1, siw.Addr)
	fails(t, err, os.ErrNotExist, "no RoCE v2 addresses")
}
