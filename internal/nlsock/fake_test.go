package nlsock_test

import (
	"bytes"
	"context"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/rdmanl/rdmanl/internal/nlsock"
	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/internal/wire"
)

// A fakeKernel is a Dialer whose answers are built by hand.
type fakeKernel struct {
	nlsock.Dialer // nil: the Pool needs only Dial and Close

	// answer returns the datagrams for a request.
	answer func(request wire.Message) [][]byte
	// beforeReceive, if set, runs in each Receive, as a driver does.
	beforeReceive func()
	// maxSockets, unless 0, makes further dials fail with EMFILE.
	maxSockets int32
	// maxQueued, if set, is how many datagrams fit into a receive buffer.
	maxQueued *int

	open, dials, sends atomic.Int32
	mu                 sync.Mutex
	requests           []wire.Message
	readSizes          []int
}

const dataType = 5<<10 | 1

func data(seq uint32, payload string) []byte {
	return wire.JoinMessages(wire.Message{Type: dataType, Seq: seq, Payload: []byte(payload)})
}

func closing(typ uint16, seq uint32, errno syscall.Errno) []byte {
	return wire.JoinMessages(wire.Message{Type: typ, Seq: seq, Payload: wire.ErrorCode(errno)})
}

// echo answers with the request's own payload, three times over for a dump.
func echo(request wire.Message) [][]byte {
	const flagAck, flagDump = 0x4, 0x300
	reply := data(request.Seq, string(request.Payload))
	switch {
	case request.Flags&flagAck != 0:
		return [][]byte{closing(wire.TypeError, request.Seq, 0)}
	case request.Flags&flagDump != 0:
		return [][]byte{reply, reply, reply, closing(wire.TypeDone, request.Seq, 0)}
	}
	return [][]byte{reply}
}

// pool returns a Pool on k. When the test ends, all of k's sockets must close.
func (k *fakeKernel) pool(t *testing.T) *nlsock.Pool {
	if k.answer == nil {
		k.answer = echo
	}
	p := test.Must(nlsock.NewPool(k))(t)
	t.Cleanup(func() {
		test.Check(t, p.Close())
		test.Eventually(t, "every socket to close", func() bool { return k.open.Load() == 0 })
	})
	return p
}

func (k *fakeKernel) Dial() (nlsock.Transport, error) {
	if k.maxSockets != 0 && k.open.Load() == k.maxSockets {
		return nil, syscall.EMFILE
	}
	k.open.Add(1)
	k.dials.Add(1)
	return &fakeSocket{kernel: k}, nil
}

func (*fakeKernel) Close() error { return nil }

type fakeSocket struct {
	kernel     *fakeKernel
	queued     [][]byte
	overflowed bool
}

func (s *fakeSocket) Send(datagram []byte) error {
	s.kernel.sends.Add(1)
	for _, request := range wire.SplitMessages(bytes.Clone(datagram)) {
		s.kernel.mu.Lock()
		s.kernel.requests = append(s.kernel.requests, request)
		s.kernel.mu.Unlock()
		s.queued = append(s.queued, s.kernel.answer(request)...)
	}
	if limit := s.kernel.maxQueued; limit != nil && len(s.queued) > *limit {
		s.queued, s.overflowed = s.queued[:*limit], true
	}
	return nil
}

func (s *fakeSocket) Receive(buf []byte) (int, error) {
	if s.kernel.beforeReceive != nil {
		s.kernel.beforeReceive()
	}
	s.kernel.mu.Lock()
	s.kernel.readSizes = append(s.kernel.readSizes, len(buf))
	s.kernel.mu.Unlock()
	if s.overflowed {
		s.overflowed = false
		return 0, syscall.ENOBUFS
	}
	if len(s.queued) == 0 {
		return 0, nlsock.ErrEmpty
	}
	datagram := s.queued[0]
	s.queued = s.queued[1:]
	copy(buf, datagram)
	return len(datagram), nil
}

func (s *fakeSocket) Close() error {
	s.kernel.open.Add(-1)
	return nil
}

// exchange makes a request, and returns the payloads of its answer.
func exchange(ctx context.Context, p *nlsock.Pool, answer nlsock.Answer, payload string) (payloads []string, err error) {
	e := p.Start(ctx, &nlsock.Request{Type: dataType, Answer: answer, Attrs: []byte(payload)})
	defer e.Close()
	for e.Next() {
		payloads = append(payloads, string(e.Payload()))
	}
	return payloads, e.Err()
}

// wantEcho checks that p gets the answer to its own request, and to no other.
func wantEcho(t *testing.T, p *nlsock.Pool) {
	t.Helper()
	test.Equal(t, "the dump", test.Must(exchange(t.Context(), p, nlsock.Dump, "mine"))(t), []string{"mine", "mine", "mine"})
}
