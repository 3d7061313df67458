package nlsock

import (
	"context"
	"errors"
	"fmt"
	"syscall"
)

// maxPerSend is how many requests go into one datagram. The kernel queues all of
// their answers before the send returns. Each can take a little over a page of the
// receive buffer, which is 208 KiB by default.
const maxPerSend = 32

// A Batch is a run of requests of one type that are each answered by one message.
// The requests must change nothing, because Run may send one more than once.
type Batch struct {
	Type uint16
	Len  int
	// Attrs returns the attributes of request i. They are copied at once.
	Attrs func(i int) []byte
	// Take is given the answer to request i: a payload, which is valid until Take
	// returns, or else an errno. It is called in order and at most once for each
	// request. It is not called for a request whose handler fails with EINTR, since
	// rdma_nl_rcv_skb sends no answer then. An error from Take ends the batch.
	Take func(i int, payload []byte, errno syscall.Errno) error
}

// Run sends a batch's requests, many in each datagram. If their answers overflow the
// receive buffer, it sends them again in datagrams of half as many.
func (p *Pool) Run(ctx context.Context, b *Batch) error {
	perSend := maxPerSend
	for next := 0; next < b.Len; {
		end := min(next+perSend, b.Len)
		var err error
		next, err = p.sendPart(ctx, b, next, end)
		if errors.Is(err, errAnswersDropped) && perSend > 1 {
			perSend /= 2
		} else if err != nil {
			return err
		}
	}
	return nil
}

// errAnswersDropped says that the receive buffer was too small for the answers to one
// send. The kernel reports the overflow before it delivers the answers that did fit.
// Those are discarded too: a handler whose reply was dropped fails with EAGAIN, and
// that error could be mistaken for the request's real answer.
var errAnswersDropped = fmt.Errorf("the socket's receive buffer is too small: %w", syscall.ENOBUFS)

// sendPart sends requests first to end-1 in one datagram, and gives their answers to
// Take. It returns the index of the request to continue from.
func (p *Pool) sendPart(ctx context.Context, b *Batch, first, end int) (next int, err error) {
	e := p.Start(ctx, &Request{Type: b.Type, Attrs: b.Attrs(first)})
	defer e.Close()
	if e.ended {
		return first, e.err
	}
	firstSeq := e.socket.seq
	for i := first + 1; i < end; i++ {
		e.socket.queueAnother(b.Type, flagRequest, b.Attrs(i))
	}
	for next = first; next < end; {
		m, err := e.nextMessage()
		switch {
		case errors.Is(err, ErrEmpty):
			next = end // The remaining requests have no answer: see Batch.Take.
			continue
		case errors.Is(err, syscall.ENOBUFS):
			return next, errAnswersDropped
		case err != nil:
			return next, err
		}
		offset := m.seq - firstSeq
		if offset < uint32(next-first) || offset >= uint32(end-first) || m.typ < typeMinData && m.typ != typeError {
			continue // It answers an earlier request, or carries nothing.
		}
		// The kernel queued every answer during the send, so the remaining reads cannot
		// block. The exception is a socket with an unfinished dump, which each read continues.
		e.cannotBlock = !e.socket.undrained
		next = first + int(offset) + 1
		if err := b.take(next-1, m); err != nil {
			return next, err
		}
	}
	e.socket.dirty = e.socket.undrained
	return next, nil
}

func (b *Batch) take(i int, m message) error {
	if m.typ != typeError {
		return b.Take(i, m.payload, 0)
	}
	errno, err := m.errno()
	if err != nil {
		return err
	}
	if errno == 0 {
		return errNoData
	}
	return b.Take(i, nil, errno)
}
