package rdmanl_test

import (
	"context"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/nlsock"
	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/internal/test/conntest"
	"github.com/rdmanl/rdmanl/internal/test/fixture"
	"github.com/rdmanl/rdmanl/internal/wire"
)

// The bytes in this file are built by hand.

func modeReply(mode rdmanl.CounterMode) []wire.Message {
	const statMode = 74
	return reply(wire.U32(statMode, uint32(mode)))
}

func TestCounterModeDropsAStrayAnswer(t *testing.T) {
	auto, manual := modeReply(rdmanl.CounterModeAuto), modeReply(rdmanl.CounterModeManual)
	for _, c := range []*rdmanl.Conn{answering(t, manual, auto, auto), answering(t, auto, manual, auto, auto)} {
		test.Equal(t, "the mode", test.Must(c.CounterMode(rdmanl.CounterModeReq{}))(t).Mode, rdmanl.CounterModeAuto)
	}
	_, err := answering(t, slices.Repeat([][]wire.Message{auto, manual}, 4)...).CounterMode(rdmanl.CounterModeReq{})
	conntest.WantError(t, err, syscall.EAGAIN, "keeps changing")
}

// stuckDialer's sockets announce each request on sent, and then block until
// release is closed.
type stuckDialer struct {
	*fixture.Player
	sent, release chan struct{}
}

func (d stuckDialer) Dial() (nlsock.Transport, error) { return d, nil }
func (stuckDialer) Receive([]byte) (int, error)       { return 0, nlsock.ErrEmpty }

func (d stuckDialer) Send([]byte) error {
	d.sent <- struct{}{}
	<-d.release
	return nil
}

func TestCounterModeTurns(t *testing.T) {
	const turn = 100 * time.Millisecond
	stuck := stuckDialer{fixture.Play(nil), make(chan struct{}), make(chan struct{})}
	defer close(stuck.release)
	c := conntest.Open(t, stuck)

	// Cancelling a call does not end its turn. A slow machine cannot fail this,
	// since it bounds the time only from below.
	start := time.Now()
	for n := range time.Duration(3) {
		ctx, cancel := context.WithCancel(t.Context())
		go func() {
			<-stuck.sent
			cancel()
		}()
		_, err := c.WithContext(ctx).CounterMode(rdmanl.CounterModeReq{})
		test.ErrorIs(t, "the cancelled call", err, context.Canceled)
		if elapsed := time.Since(start); elapsed < n*turn {
			t.Errorf("call %d entered the kernel after %v, in the turn of the one before it", n, elapsed)
		}
	}

	// All three are still in the kernel, and another Conn gets its answer.
	ctx, cancel := context.WithTimeout(t.Context(), test.WaitLimit)
	defer cancel()
	auto := modeReply(rdmanl.CounterModeAuto)
	test.Must(answering(t, auto, auto).WithContext(ctx).CounterMode(rdmanl.CounterModeReq{}))(t)
}
