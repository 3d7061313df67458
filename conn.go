package rdmanl

import (
	"cmp"
	"context"
	"io"

	"github.com/rdmanl/rdmanl/internal/hook"
	"github.com/rdmanl/rdmanl/internal/nlsock"
)

// Config holds the options of [Open]. The zero value is the default.
type Config struct {
	// NetNS is an open descriptor of the network namespace to work in, such
	// as /var/run/netns/NAME. Zero means the calling thread's. The caller may
	// close it once Open has returned. Any namespace but the thread's own
	// needs CAP_SYS_ADMIN, also later, whenever the Conn needs another socket.
	NetNS int
}

// A Conn is a connection to the kernel's RDMA subsystem. It stays in the
// network namespace that it was opened in, whichever thread calls it.
//
// A Conn is safe for concurrent use. It makes no call wait for one that is stuck
// in the kernel, though both may need the same lock there. No error, cancellation
// or abandoned loop leaves the Conn unusable.
//
// The zero Conn behaves as a closed one.
type Conn struct {
	pool *nlsock.Pool
	ctx  context.Context
}

// Open connects to the kernel. A nil config means the defaults.
//
// It needs no privilege, and makes the kernel load ib_core if that is
// installed. Without RDMA in the kernel, and on systems other than Linux, the
// error matches [errors.ErrUnsupported].
func Open(config *Config) (*Conn, error) {
	var netNS int
	if config != nil {
		netNS = config.NetNS
	}
	dialer, err := nlsock.NewDialer(netNS)
	if err != nil {
		return nil, systemError("open", err)
	}
	return open(dialer)
}

func init() {
	hook.OpenConn = func(dialer nlsock.Dialer) (io.Closer, error) { return open(dialer) }
	hook.OpenError = func(err error) error { return systemError("open", err) }
}

func open(dialer nlsock.Dialer) (*Conn, error) {
	pool, err := nlsock.NewPool(dialer)
	if err != nil {
		return nil, systemError("open", err)
	}
	return &Conn{pool: pool, ctx: context.Background()}, nil
}

// WithContext returns a view of c whose calls end as soon as ctx does, with an
// error that matches ctx.Err(). A nil ctx never ends. The view shares c's
// sockets, so closing either closes both.
//
// The kernel cannot be interrupted: a cancelled change may still happen, and a
// request that is blocked in the kernel keeps one goroutine and one descriptor
// until the kernel returns.
func (c *Conn) WithContext(ctx context.Context) *Conn {
	return &Conn{pool: c.pool, ctx: cmp.Or(ctx, context.Background())}
}

// Close releases the Conn and returns at once. Later calls fail with an error
// that matches [os.ErrClosed]. Monitors stay open. Closing again does nothing.
//
// Calls in progress fail in the same way, though a change may still happen.
// Changes, and reads with a context that can end, return at once. Any other read
// returns only when a driver that hangs in it does. See [Conn.WithContext].
func (c *Conn) Close() error {
	if err := c.pool.Close(); err != nil {
		return systemError("close", err)
	}
	return nil
}

// A request is one message to the kernel, and what to say if it fails.
type request struct {
	// op names the operation in errors. The device and port in attrs follow
	// it, as in "list QPs of" + " device 3".
	op    string
	cmd   command
	attrs attrs
	// explain, if set, knows what this operation's errnos mean.
	explain explainer
}

// Errors are either bare or diagnosed. A bare error is what nlsock or a decoder
// returned, and must pass through [Conn.diagnose] before a user sees it.

// start prepares to send r, for a caller that reads the answer itself.
func (c *Conn) start(r *request, answer nlsock.Answer, seamVariant int) nlsock.Exchange {
	return c.pool.Start(c.ctx, &nlsock.Request{
		Type: r.cmd.messageType(), Answer: answer, Attrs: r.attrs, SeamVariant: seamVariant,
	})
}

// roundTrip makes a request that is not a dump, and gives any reply to decode,
// which may be nil. Its error is bare.
func (c *Conn) roundTrip(r *request, answer nlsock.Answer, decode func(*decoder, []byte)) error {
	return c.retryIfAway(r, func() error { return c.exchange(r, answer, decode) })
}

// exchange sends r once, and gives each message of the answer to decode, which may
// be nil. Its error is bare.
func (c *Conn) exchange(r *request, answer nlsock.Answer, decode func(*decoder, []byte)) error {
	e := c.start(r, answer, 0)
	defer e.Close()
	d := newDecoder()
	defer d.release()
	for d.err == nil && e.Next() {
		if decode != nil {
			decode(d, e.Payload())
		}
	}
	return cmp.Or(d.err, e.Err())
}

// readBare makes a request that is answered by one message. Its error is bare.
func readBare[T any](c *Conn, r *request, decode func(*decoder, []byte) T) (T, error) {
	var v, zero T
	err := retryTornName(func() error {
		return c.roundTrip(r, nlsock.Reply, func(d *decoder, b []byte) { v = decode(d, b) })
	})
	if err != nil {
		return zero, err
	}
	return v, nil
}

// read is readBare with a diagnosed error.
func read[T any](c *Conn, r *request, decode func(*decoder, []byte) T) (T, error) {
	v, err := readBare(c, r, decode)
	return v, c.diagnose(r, err)
}

// write makes a change that takes one request. Its error is diagnosed.
func (c *Conn) write(r *request, answer nlsock.Answer) error {
	return c.runToEnd(r, func(c *Conn) error { return c.roundTrip(r, answer, nil) })
}

// runToEnd runs steps to their end even if the caller stops waiting, so that a
// change of several requests is never left half made. The steps must use the
// Conn that they are given. A bare error from them is diagnosed as one of r.
func (c *Conn) runToEnd(r *request, steps func(*Conn) error) error {
	return c.diagnose(r, c.pool.Lease(c.ctx, func(leased *nlsock.Pool) error {
		c := &Conn{pool: leased, ctx: context.Background()}
		return c.diagnose(r, steps(c))
	}))
}
