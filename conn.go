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
// A Conn is safe for concurrent use. Calls do not wait for each other, and no
// error, cancellation or abandoned loop leaves it unusable. The zero Conn
// behaves as a closed one.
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

// Close releases the Conn and returns at once. Calls in progress, and all later
// ones, fail with an error that matches [os.ErrClosed]; a change in progress
// may still happen. Monitors stay open. Closing again does nothing.
//
// A read without a context is made on the caller's own thread, so if a driver
// hangs in one, only the driver can end it. See [Conn.WithContext].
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

func (c *Conn) start(r *request, answer nlsock.Answer, stagger int) nlsock.Exchange {
	return c.pool.Start(c.ctx, &nlsock.Request{
		Type: r.cmd.messageType(), Answer: answer, Attrs: r.attrs, SeamVariant: stagger,
	})
}

// exchange sends r and hands each message of the answer to visit, if that is
// set. Its error is bare: pass it to fail before a user sees it.
func (c *Conn) exchange(r *request, answer nlsock.Answer, visit func(*decoder, []byte)) error {
	e := c.start(r, answer, 0)
	defer e.Close()
	d := newDecoder()
	defer d.release()
	for d.err == nil && e.Next() {
		if visit != nil {
			visit(d, e.Payload())
		}
	}
	return cmp.Or(d.err, e.Err())
}

// send makes a request whose answer holds nothing of interest.
func (c *Conn) send(r *request, answer nlsock.Answer) error {
	if err := c.exchange(r, answer, nil); err != nil {
		return c.fail(r, err)
	}
	return nil
}

// ask makes a request that is answered by one message. Its error is bare.
func ask[T any](c *Conn, r *request, decode func(*decoder, []byte) T) (T, error) {
	var v, zero T
	err := untorn(func() error {
		return c.exchange(r, nlsock.Reply, func(d *decoder, b []byte) { v = decode(d, b) })
	})
	if err != nil {
		return zero, err
	}
	return v, nil
}

// query is ask, with an error for users.
func query[T any](c *Conn, r *request, decode func(*decoder, []byte) T) (T, error) {
	v, err := ask(c, r, decode)
	if err != nil {
		return v, c.fail(r, err)
	}
	return v, nil
}

// change runs the steps of a change to their end, even if the caller stops
// waiting. They must use the Conn that they are given, and report as r.
func (c *Conn) change(r *request, steps func(*Conn) error) error {
	err := c.pool.Lease(c.ctx, func(leased *nlsock.Pool) error {
		return steps(&Conn{pool: leased, ctx: context.Background()})
	})
	if err != nil {
		return c.fail(r, err)
	}
	return nil
}

// apply makes a change that takes one request.
func (c *Conn) apply(r *request, answer nlsock.Answer) error {
	return c.change(r, func(c *Conn) error { return c.send(r, answer) })
}
