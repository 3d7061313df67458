package nlsock_test

import (
	"os"
	"slices"
	"syscall"
	"testing"

	"github.com/rdmanl/rdmanl/internal/nlsock"
	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/internal/test/fixture"
	"github.com/rdmanl/rdmanl/internal/wire"
)

// The queue is built by hand. The kernel reports an overflow ahead of the
// messages that are older than it.
func TestOverflowFollowsTheQueue(t *testing.T) {
	listener := test.Must(fixture.Play([]fixture.Step{
		{Errno: syscall.ENOBUFS},
		{Received: slices.Concat(data(0, "first"), closing(wire.TypeNoop, 0, 0), data(0, "second"))},
		{Errno: syscall.EAGAIN},
		{Received: []byte("cut")},
		{Received: data(0, "new")},
	}).Listen(0, 0))(t)
	s := nlsock.Subscribe(listener)
	for _, want := range []struct {
		payload string
		err     error
	}{{"first", nil}, {"second", nil}, {"", nlsock.ErrOverflow}, {"", nlsock.ErrMalformed}, {"new", nil}, {"", os.ErrDeadlineExceeded}} {
		payload, err := s.Next(dataType)
		test.Equal(t, "the payload", string(payload), want.payload)
		test.ErrorIs(t, "Next", err, want.err)
	}
}
