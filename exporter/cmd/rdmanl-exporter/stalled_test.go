//go:build linux && integration

package main

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/rdmatest"
)

// askAndStall asks for the metrics, and reads only the headers. Its receive buffer is the
// smallest there is, so that a page of a few devices is too large for it.
func (s *server) askAndStall(t *testing.T) (status int, body io.Reader) {
	dialer := net.Dialer{Control: func(_, _ string, raw syscall.RawConn) error {
		return raw.Control(func(fd uintptr) {
			test.Check(t, syscall.SetsockoptInt(int(fd), syscall.SOL_SOCKET, syscall.SO_RCVBUF, 1))
		})
	}}
	conn := test.Must(dialer.Dial("tcp", strings.TrimPrefix(s.url, "http://")))(t)
	t.Cleanup(func() { conn.Close() })
	test.Must(fmt.Fprintf(conn, "GET /metrics HTTP/1.1\r\nHost: test\r\n%s: %s\r\n\r\n", timeoutHeader, longTimeout))(t)
	response, err := http.ReadResponse(bufio.NewReader(conn), nil) //nolint:bodyclose // Closing it would read it.
	test.Check(t, err)
	return response.StatusCode, response.Body
}

// unsent returns how many of the server's sockets have data that their client has not taken,
// and the size of that data.
func (s *server) unsent(t *testing.T) (sockets, bytes int) {
	for line := range strings.Lines(string(test.Must(os.ReadFile("/proc/net/tcp"))(t))) {
		var port, queued int
		fields := strings.Fields(line)
		_, err := fmt.Sscanf(fields[1]+" "+fields[4], "0100007F:%x %x:", &port, &queued)
		if err == nil && queued > 0 && strings.HasSuffix(s.url, fmt.Sprint(":", port)) {
			sockets, bytes = sockets+1, bytes+queued
		}
	}
	return sockets, bytes
}

func TestClientsThatNeverRead(t *testing.T) {
	const devices, slots = 24, 2
	rdmatest.NewDevices(t, rdmatest.RXE, devices)
	s := startExporter(t, fmt.Sprint("--web.max-requests=", slots), "--device.timeout=2m")
	var bodies []io.Reader
	for range 4 * slots {
		status, body := s.askAndStall(t)
		test.Equal(t, "status", status, http.StatusOK)
		bodies = append(bodies, body)
	}
	var bytes int
	test.Eventually(t, "the other clients to be dropped", func() bool {
		var sockets int
		sockets, bytes = s.unsent(t)
		return sockets <= 2*slots
	})
	page := s.text(t, longTimeout)
	parse(t, page).want(t, devices, "rdma_devices")

	if bytes > slots*len(page) {
		t.Errorf("the kernel keeps %d bytes for %d pages of %d", bytes, 2*slots, len(page))
	}
	// Part of a page must not pass for a whole one.
	test.ErrorIs(t, "the first client", test.ErrOf(io.ReadAll(bodies[0])), syscall.ECONNRESET)
}
