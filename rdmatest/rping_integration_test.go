//go:build integration

package rdmatest_test

import (
	"bytes"
	"context"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/internal/test/guest"
	"github.com/rdmanl/rdmanl/rdmatest"
)

// rping checks with rdma-core's own tool that dev's address reaches itself.
func rping(t *testing.T, dev *rdmatest.Device) {
	ctx, cancel := context.WithTimeout(t.Context(), test.WaitLimit)
	defer cancel()
	args := []string{"-a", dev.Addr.String(), "-C", "3", "-V", "-v"}
	var served bytes.Buffer
	server := exec.CommandContext(ctx, "rping", append(args, "-s")...)
	server.Stdout, server.Stderr = &served, &served
	test.Check(t, server.Start())
	defer func() {
		cancel()
		_ = server.Wait() // the client has checked the data
		if t.Failed() {
			t.Logf("the server printed: %s", &served)
		}
	}()

	conn := guest.OpenConn(t)
	test.Eventually(t, "rping to listen", func() bool {
		ids := test.Must(conn.CMIDs(rdmanl.CMIDReq{DevIndex: dev.Index}))(t)
		return slices.ContainsFunc(ids, func(id rdmanl.CMID) bool { return rdmanl.CMState(id.State) == rdmanl.CMStateListen })
	})
	out, err := exec.CommandContext(ctx, "rping", append(args, "-c")...).CombinedOutput()
	// When it is done, rping closes its event channel without stopping the thread
	// that reads it. If that thread runs before the process ends, it reports the
	// closed channel and exits with 255. The pings have been checked by then.
	if strings.Contains(string(out), "rdma_get_cm_event: ") && !strings.Contains(string(out), "mismatch") {
		err = nil
	}
	if pings := strings.Count(string(out), "ping data"); err != nil || pings != 3 {
		t.Errorf("rping: %v, with %d of 3 pings: %s", err, pings, out)
	}
}

func TestRpingOnRXE(t *testing.T) { rping(t, rdmatest.New(t)) }
