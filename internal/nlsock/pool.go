package nlsock

import (
	"context"
	"os"
	"sync"
	"time"
)

// maxIdle is how many sockets a Pool keeps. There is no limit on those in use,
// so that a call stuck in the kernel never holds up another.
const maxIdle = 4

// A Pool lends sockets to exchanges. It is safe for concurrent use. A nil Pool
// behaves as a closed one.
type Pool struct {
	dialer Dialer
	closed chan struct{}

	mu       sync.Mutex
	idle     []*socket
	returned chan struct{} // closed when a socket is put back; nil if nobody waits
}

// NewPool takes over dialer and dials the first socket.
func NewPool(dialer Dialer) (*Pool, error) {
	p := &Pool{dialer: dialer, closed: make(chan struct{})}
	s, err := p.dial()
	if err != nil {
		_ = dialer.Close() // The dial's error is the one to report.
		return nil, err
	}
	p.put(s)
	return p, nil
}

// Dialer returns the Pool's Dialer, or os.ErrClosed.
func (p *Pool) Dialer() (Dialer, error) {
	if err := p.Interrupted(context.Background()); err != nil {
		return nil, err
	}
	return p.dialer, nil
}

// Close wakes every waiting exchange and closes the idle sockets. It does not
// wait for those in use: each is closed on its return.
func (p *Pool) Close() error {
	if p == nil {
		return nil
	}
	idle, first := p.shut()
	if !first {
		return nil
	}
	for _, s := range idle {
		s.close()
	}
	return p.dialer.Close()
}

// shut marks the Pool as closed and takes its idle sockets. first is false if it
// was closed already.
func (p *Pool) shut() (idle []*socket, first bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.isClosed() {
		return nil, false
	}
	close(p.closed)
	idle, p.idle = p.idle, nil
	return idle, true
}

// Interrupted returns os.ErrClosed or ctx's error if a call should stop.
func (p *Pool) Interrupted(ctx context.Context) error {
	if p == nil || p.isClosed() {
		return os.ErrClosed
	}
	return ctx.Err()
}

// Acquire waits for a place in a semaphore, or for an interruption.
func (p *Pool) Acquire(ctx context.Context, semaphore chan<- struct{}) error {
	if err := p.Interrupted(ctx); err != nil {
		return err
	}
	select {
	case semaphore <- struct{}{}:
		return nil
	case <-ctx.Done():
	case <-p.closed:
	}
	return p.Interrupted(ctx)
}

func (p *Pool) isClosed() bool {
	select {
	case <-p.closed:
		return true
	default:
		return false
	}
}

// Lease runs f on a goroutine of its own, and lends it one of p's sockets in a
// Pool that closing p does not affect. Cancellation and Close make Lease return,
// but f runs on, so a change of several requests is never left half made.
func (p *Pool) Lease(ctx context.Context, f func(leased *Pool) error) error {
	if err := p.Interrupted(ctx); err != nil {
		return err
	}
	s, err := p.get(ctx)
	if err != nil {
		return err
	}
	leased := &Pool{dialer: p.dialer, closed: make(chan struct{}), idle: []*socket{s}}
	s.pool = leased
	result := make(chan error, 1)
	go func() {
		err := f(leased)
		idle, _ := leased.shut()
		for _, s := range idle {
			s.pool = p
			p.put(s)
		}
		result <- err
	}()
	select {
	case err := <-result:
		return err
	case <-ctx.Done():
	case <-p.closed:
	}
	select {
	case err := <-result:
		return err
	default:
		return p.Interrupted(ctx)
	}
}

func (p *Pool) dial() (*socket, error) {
	t, err := p.dialer.Dial()
	if err != nil {
		if p.isClosed() {
			return nil, os.ErrClosed
		}
		return nil, err
	}
	return newSocket(p, t), nil
}

// returnWait is how long a call that cannot dial waits for a borrowed socket,
// such as that of a call just cancelled. It cannot wait for ever: the borrower
// may be stuck in the kernel, or be the loop that this call is made from.
const returnWait = time.Second

// get borrows a socket. If it cannot dial, it reuses one that the Pool already
// has: the process may have run out of descriptors, or dropped the privilege to
// enter the namespace.
func (p *Pool) get(ctx context.Context) (*socket, error) {
	var timeout <-chan time.Time
	for {
		s, returned := p.takeIdle()
		if s != nil && !s.dirty {
			return s, nil
		}
		// A dirty socket is replaced if possible, since draining it can take seconds.
		fresh, err := p.dial()
		switch {
		case s == nil && err == nil:
			return fresh, nil
		case err == nil:
			s.close()
			return fresh, nil
		case s != nil:
			if err := s.drain(ctx); err != nil {
				return nil, err
			}
			return s, nil
		case timeout == nil:
			timeout = time.After(returnWait)
		}
		select {
		case <-returned:
		case <-timeout:
			return nil, err
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-p.closed:
			return nil, os.ErrClosed
		}
	}
}

// takeIdle returns an idle socket, or else a channel that is closed when one is
// next put back.
func (p *Pool) takeIdle() (*socket, <-chan struct{}) {
	p.mu.Lock()
	defer p.mu.Unlock()
	last := len(p.idle) - 1
	if last < 0 {
		if p.returned == nil {
			p.returned = make(chan struct{})
		}
		return nil, p.returned
	}
	s := p.idle[last]
	p.idle[last], p.idle = nil, p.idle[:last]
	return s, nil
}

func (p *Pool) put(s *socket) {
	p.mu.Lock()
	keep := !s.singleUse && !p.isClosed() && len(p.idle) < maxIdle
	if keep {
		p.idle = append(p.idle, s)
		if p.returned != nil {
			close(p.returned)
			p.returned = nil
		}
	}
	p.mu.Unlock()
	if !keep {
		s.close()
	}
}
