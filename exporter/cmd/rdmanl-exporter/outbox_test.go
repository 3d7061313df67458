//go:build linux

package main

import (
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"

	"github.com/rdmanl/rdmanl/internal/test"
)

// A pipedResponse writes its body to a connection.
type pipedResponse struct {
	http.ResponseWriter
	conn net.Conn
}

func (p pipedResponse) Write(b []byte) (int, error) { return p.conn.Write(b) }

func TestOutboxDropsTheClientThatStalledFirst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		o, page := outbox{limit: 2}, make([]byte, 3*chunkSize)
		ask := func() net.Conn {
			client, conn := net.Pipe()
			go func() {
				defer conn.Close()
				r := httptest.NewRequestWithContext(prepareConn(t.Context(), conn), http.MethodGet, "/", nil)
				o.send(pipedResponse{httptest.NewRecorder(), conn}, r, page)
			}()
			synctest.Wait()
			return client
		}
		slow, stalled := ask(), ask()
		test.Must(io.CopyN(io.Discard, slow, chunkSize))(t)
		synctest.Wait()
		last := ask()
		rest := func(client net.Conn) int { return len(test.Must(io.ReadAll(client))(t)) }
		test.Equal(t, "bytes left", []int{rest(slow), rest(stalled), rest(last)}, []int{2 * chunkSize, 0, len(page)})
		test.Equal(t, "responses that are kept", len(o.sending), 0)
	})
}
