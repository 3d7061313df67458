package rdmatest

import (
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/rdmanl/rdmanl"
)

// WaitListening returns once a server on the device's host listens on a port, with
// the RDMA connection manager or with TCP. Call it before starting a client, which
// could otherwise be refused. It does not connect to the server. It fails the test if
// none listens within two minutes. rping's port is 7174, and perftest's is 18515.
func (d *Device) WaitListening(tb TB, port uint16) {
	tb.Helper()
	d.checkMade(tb)
	check(tb, pollUntil(fmt.Sprintf("a server on port %d of %s", port, d.Name), waitLimit, func() (bool, error) {
		if found, err := d.listensWithTCP(port); found || err != nil {
			return found, err
		}
		ids, err := d.rdma.CMIDs(rdmanl.CMIDReq{DevIndex: d.Index})
		if errors.Is(err, rdmanl.ErrIncomplete) {
			err = nil
		}
		return slices.ContainsFunc(ids, func(id rdmanl.CMID) bool {
			return rdmanl.CMState(id.State) == rdmanl.CMStateListen && id.Src.Port() == port && !d.isForeign(id)
		}), err
	}))
}

func (d *Device) listensWithTCP(port uint16) (found bool, err error) {
	err = d.Do(func() error {
		for _, table := range []string{"tcp", "tcp6"} {
			ports, err := boundPorts(table, tcpListen)
			if err != nil && !errors.Is(err, os.ErrNotExist) { // a kernel may lack IPv6
				return err
			}
			found = found || slices.Contains(ports, port)
		}
		return nil
	})
	return found, err
}

// isForeign reports whether id belongs to a server in another network namespace.
// In shared mode, cma_listen_on_all gives every device a CM ID for each server that
// listens on all addresses.
func (d *Device) isForeign(id rdmanl.CMID) bool {
	if !id.Src.Addr().IsUnspecified() {
		return false
	}
	home := d.set.home.id()
	if d.host != nil {
		home = d.host.id
	}
	ownerNS := namespaceOf(int(id.PID))
	return ownerNS != 0 && ownerNS != home
}
