package main

import (
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"slices"
	"sync"
	"time"
)

const (
	// sendTime is how long a client has to read a response.
	sendTime = 30 * time.Second
	// chunkSize is how much of a response is handed to the kernel at a time.
	chunkSize = 32 << 10
)

// An outbox sends responses, and bounds the memory that slow clients can tie up. When it is
// full, a new response takes the place of the one whose client has read nothing for longest.
type outbox struct {
	// limit is above the number of scrapes, so that a round of clients that never read cannot push out one that does.
	limit int

	mu      sync.Mutex
	sending []*delivery // the one that last made progress is last
}

// A delivery is a response that is being sent.
type delivery struct{ conn net.Conn }

// connKey is the key of a request's connection in its context.
type connKey struct{}

// prepareConn is the [http.Server.ConnContext] that an outbox needs.
func prepareConn(ctx context.Context, conn net.Conn) context.Context {
	// Closing a TLS connection would wait for the client to read.
	if secure, ok := conn.(*tls.Conn); ok {
		conn = secure.NetConn()
	}
	if tcp, ok := conn.(*net.TCPConn); ok {
		limitUnsent(tcp, chunkSize)
	}
	return context.WithValue(ctx, connKey{}, conn)
}

func (o *outbox) send(w http.ResponseWriter, r *http.Request, body []byte) {
	conn, _ := r.Context().Value(connKey{}).(net.Conn)
	d := &delivery{conn}
	if stalled := o.add(d); stalled != nil {
		stalled.abort()
	}
	defer o.remove(d)
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(sendTime))
	for chunk := range slices.Chunk(body, chunkSize) {
		if _, err := w.Write(chunk); err != nil {
			return // The client has gone, or has stopped reading.
		}
		o.progressed(d)
	}
}

// add returns the delivery that had to make room for d, if any.
func (o *outbox) add(d *delivery) (stalled *delivery) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if len(o.sending) == o.limit {
		stalled, o.sending = o.sending[0], o.sending[1:]
	}
	o.sending = append(o.sending, d)
	return stalled
}

func (o *outbox) progressed(d *delivery) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if i := slices.Index(o.sending, d); i >= 0 {
		o.sending = append(slices.Delete(o.sending, i, i+1), d)
	}
}

func (o *outbox) remove(d *delivery) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.sending = slices.DeleteFunc(o.sending, func(other *delivery) bool { return other == d })
}

// abort resets the connection. After a plain close, the kernel would keep what is unsent.
// Both calls fail only if the connection is closed already.
func (d *delivery) abort() {
	if tcp, ok := d.conn.(*net.TCPConn); ok {
		_ = tcp.SetLinger(0)
	}
	_ = d.conn.Close()
}
