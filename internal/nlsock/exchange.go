package nlsock

import (
	"cmp"
	"context"
	"fmt"
	"os"
)

// An Answer is the form in which the kernel answers a request.
type Answer uint8

const (
	// Reply is one message. No acknowledgement is asked for, since it would
	// come as a second datagram.
	Reply Answer = iota
	// Ack is a bare acknowledgement.
	Ack
	// Dump is any number of messages, then NLMSG_DONE.
	Dump
)

// A Request is one message to the kernel.
type Request struct {
	Type   uint16
	Answer Answer
	Attrs  []byte
	// SeamVariant, unless 0, asks that a dump break between messages at other
	// places than usual. Successive values give different places. It needs a
	// new socket, and is ignored if none can be opened.
	SeamVariant int
}

// firstReadSizes has a size for each seam variant. The kernel sizes a dump's
// first datagram by the largest read that the socket has made, so a new socket
// whose first read has one of these gets all its seams in other places. Each
// size is far from those before it.
var firstReadSizes = [...]int{16 << 10, 8 << 10, 22 << 10, 12 << 10, 28 << 10, 19 << 10, 6 << 10, 25 << 10, 10 << 10}

type progressKey struct{}

// WithProgress returns a context under which each exchange calls progress before it reads
// a datagram, and ends with its error. Unlike a context that can end, it never leaves a
// system call behind on another goroutine.
func WithProgress(ctx context.Context, progress func() error) context.Context {
	return context.WithValue(ctx, progressKey{}, progress)
}

func reportProgress(ctx context.Context) error {
	if progress, ok := ctx.Value(progressKey{}).(func() error); ok {
		return progress()
	}
	return nil
}

// An Exchange reads the answer to one request, in the manner of bufio.Scanner.
// It must be closed.
type Exchange struct {
	ctx    context.Context
	pool   *Pool
	socket *socket // nil once it has been given back, or left to an abandoned step
	answer Answer
	// cannotBlock is set once further reads will only take datagrams that are already
	// queued. Such a read calls no driver, so it needs no goroutine of its own.
	cannotBlock bool

	unread  []byte
	payload []byte
	ended   bool
	err     error
}

// Start prepares an exchange. The first call of Next sends the request.
func (p *Pool) Start(ctx context.Context, req *Request) Exchange {
	e := Exchange{ctx: ctx, pool: p, answer: req.Answer}
	if err := p.Interrupted(ctx); err != nil {
		e.end(err)
		return e
	}
	s, err := p.socketFor(ctx, req.SeamVariant)
	if err != nil {
		e.end(err)
		return e
	}
	flags := uint16(flagRequest)
	switch req.Answer {
	case Ack:
		flags |= flagAck
	case Dump:
		flags |= flagDump
	}
	s.queue(req.Type, flags, req.Attrs)
	e.socket = s
	return e
}

func (p *Pool) socketFor(ctx context.Context, variant int) (*socket, error) {
	if variant > 0 {
		if s, err := p.dial(); err == nil {
			s.singleUse = true
			if s.prime(firstReadSizes[(variant-1)%len(firstReadSizes)]) {
				return s, nil
			}
			s.close()
		}
	}
	return p.get(ctx)
}

// Next advances to the next message that carries data, and reports whether
// there was one. Messages are matched by sequence number alone, because some
// replies bear another command's type.
func (e *Exchange) Next() bool {
	for !e.ended {
		switch m, err := e.nextMessage(); {
		case err != nil:
			e.end(err)
		case m.seq != e.socket.seq: // It answers an earlier request.
		case m.typ == typeError || m.typ == typeDone:
			e.finish(m)
		case m.typ < typeMinData: // Other control messages carry no data.
		case e.answer == Ack: // Only the acknowledgement is wanted.
		default:
			if e.answer == Reply {
				e.socket.dirty = e.socket.undrained
				e.end(nil)
			}
			e.payload = m.payload
			return true
		}
	}
	return false
}

// nextMessage returns the next message on the socket, whatever it answers.
func (e *Exchange) nextMessage() (m message, err error) {
	if len(e.unread) == 0 {
		if err := e.read(); err != nil {
			return message{}, err
		}
	}
	m, e.unread, err = cutMessage(e.unread)
	return m, err
}

var errNoData = fmt.Errorf("%w: success with no data", ErrMalformed)

// finish ends the exchange with an NLMSG_ERROR or NLMSG_DONE.
func (e *Exchange) finish(m message) {
	err := m.status()
	expected := e.answer == Ack && m.typ == typeError || e.answer == Dump && m.typ == typeDone
	if err == nil && !expected {
		e.end(errNoData)
		return
	}
	e.socket.dirty = e.socket.undrained
	e.end(err)
}

func (e *Exchange) end(err error) { e.ended, e.err = true, err }

// read fetches a datagram.
func (e *Exchange) read() error {
	if err := cmp.Or(e.pool.Interrupted(e.ctx), reportProgress(e.ctx)); err != nil {
		return err
	}
	s := e.socket
	s.dirty = true
	if e.cannotBlock {
		s.step()
	} else if !s.stepContext(e.ctx) {
		e.socket = nil
		return e.pool.Interrupted(e.ctx)
	}
	if e.pool.isClosed() {
		return os.ErrClosed
	}
	e.unread = s.datagram
	return s.err
}

// Payload returns the current message's attributes. They are valid until the
// next call of Next or Close.
func (e *Exchange) Payload() []byte { return e.payload }

// Room returns how many more bytes the kernel could surely have put into the
// datagram of the current message.
func (e *Exchange) Room() int { return e.socket.room() }

// Err returns what ended the exchange, or nil if the kernel reported success.
func (e *Exchange) Err() error { return e.err }

// Close gives the socket back. It may be called at any point, and repeatedly.
func (e *Exchange) Close() {
	if e.socket != nil {
		e.pool.put(e.socket)
	}
	e.socket, e.ended = nil, true
}
