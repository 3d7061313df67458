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
// They change nothing, so one can be sent twice.
type Batch struct {
	Type uint16
	Len  int
	// Attrs returns the attributes of request i. They are copied at once.
	Attrs func(i int) []byte
	// Take is given the answer to request i: a payload, which is valid until it
	// returns, or else an errno. It is called in order and at most once for each
	// request. It is not called for a request whose handler fails with EINTR, since
	// rdma_nl_rcv_skb answers that with nothing. Its error ends the batch.
	Take func(i int, payload []byte, errno syscall.Errno) error
}

// Run makes a batch's requests, many to a send.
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
// send. The kernel reports that ahead of those which it did queue, and they are
// not read: a handler whose reply was dropped fails with EAGAIN, which would pass
// for an answer.
var errAnswersDropped = fmt.Errorf("the socket's receive buffer is too small: %w", syscall.ENOBUFS)

// sendPart makes the requests from first up to end in one send. It returns the first
// that is still to be made.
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
			next = end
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
		// The send has done all the work, unless an old dump is still running.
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
