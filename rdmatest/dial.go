package rdmatest

import (
	"context"
	"fmt"
	"net"
)

// DialContext is [net.Dialer.DialContext] from the device's host. Give it to clients that
// dial on goroutines of their own, which [Device.Do] does not reach:
//
//	client := &http.Client{Transport: &http.Transport{DialContext: a.DialContext}}
//
// Names are resolved in the test's network namespace. The connection is closed when
// the test ends, and a later call gives an error that matches [os.ErrClosed].
func (d *Device) DialContext(ctx context.Context, network, address string) (conn net.Conn, err error) {
	if d == nil || d.set == nil {
		return nil, errNotMade
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(d.set.ended, cancel)()
	err = d.Do(func() (err error) {
		// A fallback from IPv6 to IPv4 would dial on other goroutines, and so not on the host.
		conn, err = (&net.Dialer{FallbackDelay: -1}).DialContext(ctx, network, address)
		return err
	})
	d.set.connsMu.Lock()
	defer d.set.connsMu.Unlock()
	switch {
	case d.set.ended.Err() != nil:
		if conn != nil {
			conn.Close()
		}
		return nil, fmt.Errorf("rdmatest: %w", errEnded)
	case conn != nil:
		d.set.conns = append(d.set.conns, conn)
	}
	return conn, err
}

// closeConns closes what DialContext has opened. A client keeps its idle connections,
// and each would keep its host alive.
func (s *deviceSet) closeConns() {
	s.connsMu.Lock()
	defer s.connsMu.Unlock()
	for _, conn := range s.conns {
		conn.Close()
	}
}
