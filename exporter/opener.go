package exporter

import (
	"context"
	"fmt"
	"os"
	"sync"

	"github.com/rdmanl/rdmanl/inventory"
)

// host is what this package uses of [inventory.Host].
type host interface {
	Snapshot(context.Context) (*inventory.Snapshot, error)
	Owners(context.Context) ([]inventory.DeviceOwners, error)
	Close() error
}

var errClosed = fmt.Errorf("exporter: the Collector is closed: %w", os.ErrClosed)

// An opener opens a host on demand, and tries again after a failure, because
// ib_core can be loaded long after an agent starts. An attempt can block in
// modprobe, so it runs on its own goroutine and a scrape stops waiting for it
// at its deadline. Only one attempt runs at a time.
type opener struct {
	open func() (host, error)

	mu      sync.Mutex
	current *attempt // running or successful; otherwise nil
	closed  bool
}

type attempt struct {
	done chan struct{}
	host host // nil on failure
	err  error
}

func (o *opener) get(ctx context.Context) (host, error) {
	o.mu.Lock()
	if o.closed {
		o.mu.Unlock()
		return nil, errClosed
	}
	if o.current == nil {
		o.current = &attempt{done: make(chan struct{})}
		go o.try(o.current)
	}
	a := o.current
	h := a.host
	o.mu.Unlock()
	if h != nil {
		return h, nil
	}
	select {
	case <-a.done:
		return a.host, a.err
	case <-ctx.Done():
		return nil, fmt.Errorf("exporter: open the RDMA netlink socket: %w", ctx.Err())
	}
}

func (o *opener) try(a *attempt) {
	h, err := o.open()
	o.mu.Lock()
	defer o.mu.Unlock()
	defer close(a.done)
	switch {
	case err != nil:
		a.err, o.current = err, nil
	case o.closed:
		a.err = errClosed
		_ = h.Close()
	default:
		a.host = h
	}
}

func (o *opener) close() error {
	o.mu.Lock()
	defer o.mu.Unlock()
	a := o.current
	o.closed, o.current = true, nil
	if a == nil || a.host == nil {
		return nil
	}
	return a.host.Close()
}
