package nlsock_test

import (
	"context"
	"errors"
	"fmt"
	"syscall"
	"testing"

	"github.com/rdmanl/rdmanl/internal/nlsock"
	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/internal/wire"
)

// numbered returns the payloads of a batch of n requests.
func numbered(n int) (payloads []string) {
	for i := range n {
		payloads = append(payloads, fmt.Sprintf("%04d", i))
	}
	return payloads
}

// runBatch returns each request's payload or errno, and "" if it had no answer.
func runBatch(ctx context.Context, p *nlsock.Pool, n int) ([]string, error) {
	requests, answers := numbered(n), make([]string, n)
	return answers, p.Run(ctx, &nlsock.Batch{
		Type:  dataType,
		Len:   n,
		Attrs: func(i int) []byte { return []byte(requests[i]) },
		Take: func(i int, payload []byte, errno syscall.Errno) error {
			answers[i] += string(payload)
			if errno != 0 {
				answers[i] += errno.Error()
			}
			return nil
		},
	})
}

func TestBatchMatchesAnswers(t *testing.T) {
	k := &fakeKernel{answer: func(request wire.Message) [][]byte {
		switch string(request.Payload) {
		case "0001":
			return [][]byte{closing(wire.TypeError, request.Seq, syscall.ENOENT)}
		case "0002", "0031": // In the middle of a send, and at its end.
			return nil
		case "0003":
			return [][]byte{data(request.Seq-2, "late"), data(request.Seq+100, "stray"), closing(wire.TypeNoop, request.Seq, 0), data(request.Seq, "0003")}
		}
		return echo(request)
	}}
	p, want := k.pool(t), numbered(70)
	want[1], want[2], want[31] = syscall.ENOENT.Error(), "", ""
	test.Equal(t, "the answers", test.Must(runBatch(t.Context(), p, 70))(t), want)
	test.Equal(t, "sends", k.sends.Load(), 3)
	wantEcho(t, p)
	test.Equal(t, "dials", k.dials.Load(), 1)
}

func TestBatchOverflow(t *testing.T) {
	for _, maxSockets := range []int32{0, 1} {
		k := &fakeKernel{maxQueued: test.Ptr(5), maxSockets: maxSockets}
		p := k.pool(t)
		test.Equal(t, "the answers", test.Must(runBatch(t.Context(), p, 40))(t), numbered(40))

		*k.maxQueued = 0
		answers, err := runBatch(t.Context(), p, 2)
		test.ErrorIs(t, "a batch with no room for one answer", err, syscall.ENOBUFS)
		test.Equal(t, "its answers", answers, []string{"", ""})
	}
}

func TestBatchRefusesSuccessWithNoData(t *testing.T) {
	k := &fakeKernel{answer: func(request wire.Message) [][]byte { return [][]byte{closing(wire.TypeError, request.Seq, 0)} }}
	test.ErrorIs(t, "the batch", test.ErrOf(runBatch(t.Context(), k.pool(t), 2)), nlsock.ErrMalformed)
}

// checkedContext ends after its Err has been called a number of times.
type checkedContext struct {
	context.Context
	checksLeft int
}

var errChecked = errors.New("checked often enough")

func (c *checkedContext) Err() error {
	if c.checksLeft--; c.checksLeft < 0 {
		return errChecked
	}
	return nil
}

func TestBatchChecksTheContextBeforeEachDatagram(t *testing.T) {
	p := new(fakeKernel).pool(t)
	answers, err := runBatch(&checkedContext{context.Background(), 1 + 3}, p, 5) // The first check is for the send.
	test.ErrorIs(t, "the batch", err, errChecked)
	test.Equal(t, "the answers", answers, append(numbered(3), "", ""))
	wantEcho(t, p)
}
