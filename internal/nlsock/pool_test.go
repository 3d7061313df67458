package nlsock_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rdmanl/rdmanl/internal/nlsock"
	"github.com/rdmanl/rdmanl/internal/test"
)

// Tests that involve time run under synctest, whose clock is not the machine's.

// startDump returns a dump that has had one of its messages read.
func startDump(t *testing.T, p *nlsock.Pool) *nlsock.Exchange {
	t.Helper()
	e := p.Start(t.Context(), &nlsock.Request{Type: dataType, Answer: nlsock.Dump, Attrs: []byte("left")})
	if !e.Next() {
		t.Fatal(e.Err())
	}
	return &e
}

func TestPoolKeepsFourSockets(t *testing.T) {
	k := new(fakeKernel)
	p := k.pool(t)
	wantEcho(t, p)
	wantEcho(t, p)
	test.Equal(t, "dials for calls in sequence", k.dials.Load(), 1)

	var dumps []*nlsock.Exchange
	for range 7 {
		dumps = append(dumps, startDump(t, p))
	}
	test.Equal(t, "sockets in use", k.open.Load(), 7)
	for _, e := range dumps {
		e.Close()
	}
	test.Equal(t, "idle sockets", k.open.Load(), 4)
}

func TestInterruptedDump(t *testing.T) {
	for name, tt := range map[string]struct{ maxSockets, dials int32 }{"replaced": {0, 2}, "drained": {1, 1}} {
		t.Run(name, func(t *testing.T) {
			k := &fakeKernel{maxSockets: tt.maxSockets}
			p := k.pool(t)
			startDump(t, p).Close()
			wantEcho(t, p)
			test.Equal(t, "dials and open sockets", []int32{k.dials.Load(), k.open.Load()}, []int32{tt.dials, 1})
		})
	}
}

func TestDeadlineInASlowDriver(t *testing.T) {
	for name, dirty := range map[string]bool{"reading": false, "draining": true} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				k := &fakeKernel{maxSockets: 1}
				p := k.pool(t)
				if dirty {
					startDump(t, p).Close()
				}
				k.beforeReceive = func() { time.Sleep(2 * time.Second) }
				start := time.Now()
				ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
				defer cancel()
				_, err := exchange(ctx, p, nlsock.Reply, "late")
				test.ErrorIs(t, "the call", err, context.DeadlineExceeded)
				test.Equal(t, "its duration", time.Since(start), 50*time.Millisecond)

				time.Sleep(2 * time.Second) // The driver returns, and so does the only socket.
				wantEcho(t, p)
			})
		})
	}
}

func TestCloseWakesACall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		k := &fakeKernel{beforeReceive: func() { time.Sleep(time.Minute) }}
		p := k.pool(t)
		start := time.Now()
		time.AfterFunc(time.Second, func() { _ = p.Close() })
		_, err := exchange(t.Context(), p, nlsock.Reply, "")
		test.ErrorIs(t, "the call", err, os.ErrClosed)
		test.Equal(t, "its duration", time.Since(start), time.Second)
		test.Equal(t, "sockets while the driver has one", k.open.Load(), 1)
	})
}

func TestWaitForABorrowedSocket(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := (&fakeKernel{maxSockets: 1}).pool(t)
		borrower := startDump(t, p)
		_, err := exchange(t.Context(), p, nlsock.Reply, "")
		test.ErrorIs(t, "a call while the only socket is lent", err, syscall.EMFILE)
		time.AfterFunc(500*time.Millisecond, borrower.Close)
		wantEcho(t, p)
	})
}

func TestLeaseOutlastsItsCaller(t *testing.T) {
	for _, want := range []error{context.Canceled, os.ErrClosed} {
		p := new(fakeKernel).pool(t)
		ctx, cancel := context.WithCancel(t.Context())
		interrupt := map[error]func(){context.Canceled: cancel, os.ErrClosed: func() { _ = p.Close() }}[want]
		callerGone, finished := make(chan struct{}), make(chan error)
		err := p.Lease(ctx, func(leased *nlsock.Pool) error {
			interrupt()
			<-callerGone
			finished <- test.ErrOf(exchange(context.Background(), leased, nlsock.Ack, ""))
			return nil
		})
		test.ErrorIs(t, "Lease", err, want)
		close(callerGone)
		test.Check(t, <-finished)
		cancel()
	}
}

func TestConcurrentCallsGetTheirOwnAnswers(t *testing.T) {
	p := new(fakeKernel).pool(t)
	var wg sync.WaitGroup
	for g := range 8 {
		wg.Go(func() {
			for i := range 200 {
				ctx, cancel := context.WithTimeout(t.Context(), time.Duration(i%50)*time.Microsecond)
				payload := fmt.Sprintf("%04d%04d", g, i)
				got, err := exchange(ctx, p, nlsock.Reply, payload)
				if !errors.Is(err, context.DeadlineExceeded) && !slices.Equal(got, []string{payload}) {
					t.Errorf("request %s got %q, %v", payload, got, err)
				}
				cancel()
			}
		})
	}
	wg.Wait()
	wantEcho(t, p)
}
