package rdmanl_test

import (
	"bytes"
	"context"
	"errors"
	"os"
	"slices"
	"syscall"
	"testing"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/nlsock"
	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/internal/test/conntest"
	"github.com/rdmanl/rdmanl/internal/test/fixture"
	"github.com/rdmanl/rdmanl/internal/wire"
)

// firstEINVAL returns the position of the first datagram that says EINVAL, or -1.
func (r recording) firstEINVAL() int {
	return slices.IndexFunc(r.Steps, func(step fixture.Step) bool {
		return slices.ContainsFunc(wire.SplitMessages(step.Received), func(m wire.Message) bool {
			return !m.HasAttrs() && bytes.HasPrefix(m.Payload, wire.ErrorCode(syscall.EINVAL))
		})
	})
}

// Each question that follows a recorded EINVAL is made to fail in turn.
func TestFailedDiagnosisKeepsTheErrno(t *testing.T) {
	tried := 0
	for _, r := range quickRecordings(t) {
		// After a refusal, SetNetNS may go on to further changes.
		if r.Failure == nil || r.Failure.Errno != syscall.EINVAL || r.Method == "SetNetNS" {
			continue
		}
		refusal := r.firstEINVAL()
		for _, i := range r.received() {
			if refusal < 0 || i <= refusal {
				continue
			}
			tried++
			_, err := r.play(t, fixture.Play(append(slices.Clone(r.Steps[:i]), fixture.Step{Errno: syscall.ENOMEM})))
			got := conntest.Describe(t, err)
			if !errors.Is(err, syscall.EINVAL) || got.Matches != nil && !slices.Equal(got.Matches, r.Failure.Matches) {
				t.Errorf("%s: with step %d failing, the error is %q, %+v", r.name, i, err, got)
			}
		}
	}
	if tried == 0 {
		t.Error("no recording has a question after EINVAL")
	}
}

// The bytes in the rest of this file are built by hand.

func refusal(errno syscall.Errno) []wire.Message {
	return []wire.Message{{Type: wire.TypeError, Payload: wire.ErrorCode(errno)}}
}

func TestFailedDiagnosisNamesBothErrors(t *testing.T) {
	_, err := answering(t, refusal(syscall.EINVAL), refusal(syscall.ENOMEM)).Port(rdmanl.PortReq{PortIndex: 1})
	conntest.WantError(t, err, syscall.EINVAL, syscall.ENOMEM.Error())
}

// cancelling ends a context when it sends its nth request.
type cancelling struct {
	*fixture.Player
	nlsock.Transport
	n      int
	cancel func()
}

func (c *cancelling) Dial() (_ nlsock.Transport, err error) {
	c.Transport, err = c.Player.Dial()
	return c, err
}

func (c *cancelling) Send(datagram []byte) error {
	if c.n--; c.n == 0 {
		c.cancel()
	}
	return c.Transport.Send(datagram)
}

func (*cancelling) Close() error { return nil }

func TestCancelledDiagnosis(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	device := reply(wire.U32(1, 0), wire.U32(3, 1))
	noPorts := []wire.Message{{Type: wire.TypeDone, Payload: wire.ErrorCode(0)}}
	player := fixture.Play(answers(noPorts, device, refusal(syscall.EINVAL), device))
	// Ports must not take the errno for the driver's failure to report a port.
	_, err := conntest.Open(t, &cancelling{Player: player, n: 4, cancel: cancel}).WithContext(ctx).Ports(rdmanl.PortReq{})
	conntest.WantError(t, err, context.Canceled, "port 1")
	test.ErrorIs(t, "the kernel's errno", err, syscall.EINVAL)
}

// Without extended acknowledgements every command looks unknown.
func TestNoExplanationsIsNoOldKernel(t *testing.T) {
	einval, device := refusal(syscall.EINVAL), reply(wire.U32(1, 0), wire.U32(3, 1))
	_, err := answering(t, einval, device, einval, device, einval, einval).Port(rdmanl.PortReq{PortIndex: 1})
	conntest.WantError(t, err, syscall.EINVAL, syscall.EINVAL.Error())
}

func TestDeviceThatWasAway(t *testing.T) {
	einval, device := refusal(syscall.EINVAL), reply(wire.U32(1, 0), wire.U32(3, 1))
	req := rdmanl.PortReq{PortIndex: 1}
	port := test.Must(answering(t, einval, device, reply(wire.U32(3, 1))).Port(req))(t)
	test.Equal(t, "the port of a device that is back", port, rdmanl.Port{Index: 1})

	_, err := answering(t, einval, device, einval, einval, device).Port(req)
	conntest.WantError(t, err, os.ErrNotExist, "no such device")
	_, err = answering(t, einval, device).Device(rdmanl.DeviceReq{})
	conntest.WantError(t, err, os.ErrNotExist, "no such device")
}
