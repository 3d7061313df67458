package rdmatest

import (
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/rdmanl/rdmanl/internal/rtnl"
)

// The kernel destroys a network namespace in the background, and refuses to change the
// RDMA namespace mode until it has. So the clean-up of a pair waits for that.

// hostEndLimit bounds the wait, because another process can keep a namespace for ever.
const hostEndLimit = 20 * time.Second

// dropOrphans makes the host give up within a second on the TCP connections that its
// programs leave. Each keeps the namespace alive, on a dead link for minutes.
func (h *host) dropOrphans() {
	_ = h.do(func() error { // /proc/sys is read-only in most containers
		return errors.Join(
			os.WriteFile("/proc/sys/net/ipv4/tcp_orphan_retries", []byte("1"), 0),
			os.WriteFile("/proc/sys/net/ipv4/tcp_fin_timeout", []byte("1"), 0),
		)
	})
}

// closeAndWait closes the hosts, after shutDown, and returns when they are gone. If one
// stays, it logs that: the test may close a socket in a later clean-up.
func (s *deviceSet) closeAndWait(tb TB, devices []*Device) (err error) {
	// Nothing announces the end of a namespace. But the kernel then deletes its veths,
	// with their peers, and does so after the RDMA core has forgotten it.
	witnesses := map[*Device]uint32{}
	for _, d := range devices {
		index, addErr := s.addWitness(d)
		if d.host.close(); addErr == nil {
			witnesses[d] = index
		}
		err = errors.Join(err, addErr)
	}
	start := time.Now()
	for d, index := range witnesses {
		waitErr := pollUntil("the host to go", hostEndLimit-time.Since(start), func() (bool, error) {
			// Ask in this order, because the inode of a namespace that has gone can be another's.
			held := time.Since(start) > otherUsersLimit && holdsNamespace(d.host.id)
			_, err := s.route.IsRunning(index)
			if held && err == nil {
				return false, errTimeout
			}
			return err != nil, ignoreGone(err)
		})
		if errors.Is(waitErr, errTimeout) {
			tb.Logf("rdmatest: the host of %s stays until all that uses it has ended, such as a socket or a call of Do", d.Name)
			waitErr = ignoreGone(s.route.Delete(index))
		}
		err = errors.Join(err, waitErr)
	}
	return err
}

// addWitness adds a veth from the host to the caller's namespace, and returns its index there.
func (s *deviceSet) addWitness(d *Device) (uint32, error) {
	name := d.Netdev + "w"
	if err := d.host.route.AddVeth(rtnl.Netdev{Name: name}, rtnl.Netdev{Name: name, NetNS: s.home.fd()}); err != nil {
		return 0, fmt.Errorf("watch the host of %s: %w", d.Name, err)
	}
	return s.route.Index(name)
}
