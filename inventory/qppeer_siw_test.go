//go:build linux && integration && siw

package inventory_test

import (
	"testing"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/inventory"
	"github.com/rdmanl/rdmanl/rdmatest"
)

// siw fails a QP when its TCP connection closes, even if the owner is stopped.
func TestFailedQPNamesItsPeer(t *testing.T) {
	dev := rdmatest.NewSIW(t)
	h := openHost(t, inventory.Config{Filter: only(dev.Name)})
	client, server := checkRpingPeers(t, h, dev)
	want := qpOf(t, h, client)
	test.Equal(t, "remote QP", want.RemoteQPN, nil)
	test.Equal(t, "sequence numbers", numbersOf(want), "")

	test.Check(t, server.Kill())
	want.State = rdmanl.QPStateErr
	test.Eventually(t, "the client's QP to fail", func() bool { return qpOf(t, h, client).State == want.State })
	test.Equal(t, "the failed QP", qpOf(t, h, client), want)
}
