//go:build linux && integration

package inventory_test

import (
	"net/netip"
	"os"
	"os/exec"
	"slices"
	"syscall"
	"testing"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/internal/test/guest"
	"github.com/rdmanl/rdmanl/inventory"
	"github.com/rdmanl/rdmanl/rdmatest"
)

// qpOf returns the QP of a process, or the zero QP.
func qpOf(t *testing.T, h *inventory.Host, p *os.Process) inventory.QP {
	for _, qp := range qpsOf(t, h) {
		if qp.Owner.PID == p.Pid {
			return qp
		}
	}
	return inventory.QP{}
}

// checkRpingPeers connects two rping processes on dev, stops them, and checks that
// each one's QP has the other's address.
func checkRpingPeers(t *testing.T, h *inventory.Host, dev *rdmatest.Device) (client, server *os.Process) {
	rping := func(side string) *os.Process {
		cmd := exec.CommandContext(t.Context(), "rping", side, "-a", dev.Addr.String(), "-p", "7174")
		test.Check(t, cmd.Start())
		t.Cleanup(func() { _ = cmd.Wait() }) // It only says that the process was killed.
		return cmd.Process
	}
	conn := guest.OpenConn(t)
	server = rping("-s")
	test.Eventually(t, "rping to listen", func() bool {
		ids := test.Must(conn.CMIDs(rdmanl.CMIDReq{DevIndex: dev.Index}))(t)
		return slices.ContainsFunc(ids, func(id rdmanl.CMID) bool { return rdmanl.CMState(id.State) == rdmanl.CMStateListen })
	})
	client = rping("-c")
	var calling, serving inventory.QP
	test.Eventually(t, "both QPs to be connected", func() bool {
		calling, serving = qpOf(t, h, client), qpOf(t, h, server)
		return !slices.ContainsFunc([]inventory.QP{calling, serving}, func(qp inventory.QP) bool { return qp.State != rdmanl.QPStateRTS || !qp.PeerAddr.IsValid() })
	})
	for _, p := range []*os.Process{client, server} {
		test.Check(t, p.Signal(syscall.SIGSTOP), test.ErrOf(syscall.Wait4(p.Pid, nil, syscall.WUNTRACED, nil)))
	}
	calling, serving = qpOf(t, h, client), qpOf(t, h, server)
	listener := netip.AddrPortFrom(dev.Addr, 7174)
	test.Equal(t, "the client's peer", calling.PeerAddr, listener)
	test.Equal(t, "the server's address", serving.LocalAddr, listener)
	test.Equal(t, "the server's peer", serving.PeerAddr, calling.LocalAddr)
	test.Equal(t, "command", calling.Owner.Command, "rping")
	return client, server
}

func TestPeers(t *testing.T) {
	dev := rdmatest.New(t)
	h := openHost(t, inventory.Config{Filter: only(dev.Name)})
	client, server := checkRpingPeers(t, h, dev)
	calling, serving := qpOf(t, h, client), qpOf(t, h, server)
	test.Equal(t, "remote QPs", []*uint32{calling.RemoteQPN, serving.RemoteQPN}, []*uint32{&serving.QPN, &calling.QPN})
}
