package nlsock_test

import (
	"errors"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/rdmanl/rdmanl/internal/nlsock"
	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/internal/wire"
)

func TestRequests(t *testing.T) {
	k := new(fakeKernel)
	p := k.pool(t)
	for _, answer := range []nlsock.Answer{nlsock.Reply, nlsock.Ack, nlsock.Dump} {
		test.Must(exchange(t.Context(), p, answer, "attr"))(t)
	}
	test.Equal(t, "the requests", k.requests, []wire.Message{
		{Type: dataType, Flags: 0x1, Seq: 1, Payload: []byte("attr")},
		{Type: dataType, Flags: 0x5, Seq: 2, Payload: []byte("attr")},
		{Type: dataType, Flags: 0x301, Seq: 3, Payload: []byte("attr")},
	})
}

func TestAnswers(t *testing.T) {
	done, ack := closing(wire.TypeDone, 1, 0), closing(wire.TypeError, 1, 0)
	for _, tt := range []struct {
		name      string
		answer    nlsock.Answer
		datagrams [][]byte
		want      []string
		err       error
	}{
		{"stale messages", nlsock.Reply, [][]byte{data(9, "old"), closing(wire.TypeError, 9, syscall.EIO), data(1, "new")}, []string{"new"}, nil},
		{"a control message", nlsock.Reply, [][]byte{closing(wire.TypeNoop, 1, 0), data(1, "a")}, []string{"a"}, nil},
		{"data before an ack", nlsock.Ack, [][]byte{data(1, "a"), ack}, nil, nil},
		{"a dump in one datagram", nlsock.Dump, [][]byte{slices.Concat(data(1, "a"), data(1, "bcdef"), done)}, []string{"a", "bcdef"}, nil},
		{"an error after data", nlsock.Dump, [][]byte{data(1, "a"), closing(wire.TypeDone, 1, syscall.EIO)}, []string{"a"}, syscall.EIO},
		{"a dump with no end", nlsock.Dump, [][]byte{data(1, "a")}, []string{"a"}, nlsock.ErrEmpty},
		{"an ack for a dump", nlsock.Dump, [][]byte{ack}, nil, nlsock.ErrMalformed},
		{"an ack for a reply", nlsock.Reply, [][]byte{ack}, nil, nlsock.ErrMalformed},
		{"a short header", nlsock.Reply, [][]byte{ack[:15]}, nil, nlsock.ErrMalformed},
		{"a cut message", nlsock.Reply, [][]byte{data(1, "abcdefgh")[:20]}, nil, nlsock.ErrMalformed},
		{"an empty datagram", nlsock.Reply, [][]byte{{}}, nil, nlsock.ErrMalformed},
		{"an oversized datagram", nlsock.Reply, [][]byte{data(1, strings.Repeat("x", 32<<10))}, nil, nlsock.ErrMalformed},
		{"an errno out of range", nlsock.Ack, [][]byte{closing(wire.TypeError, 1, 4096)}, nil, nlsock.ErrMalformed},
	} {
		t.Run(tt.name, func(t *testing.T) {
			k := &fakeKernel{answer: func(wire.Message) [][]byte { return tt.datagrams }}
			got, err := exchange(t.Context(), k.pool(t), tt.answer, "")
			test.Equal(t, "the payloads", got, tt.want)
			test.ErrorIs(t, "the exchange", err, tt.err)
		})
	}
}

func TestKernelsExplanation(t *testing.T) {
	const capped, ackTLVs = 0x100, 0x200
	request, text := data(1, "request"), wire.JoinAttrs(wire.U32(2, 0), wire.String(1, "why"))
	for _, tt := range []struct {
		name       string
		typ, flags uint16
		rest       []byte
		want       nlsock.KernelError
	}{
		{"after the request", wire.TypeError, ackTLVs, slices.Concat(request, text), nlsock.KernelError{Text: "why"}},
		{"after its header", wire.TypeError, ackTLVs | capped, slices.Concat(request[:wire.HeaderLen], text), nlsock.KernelError{Text: "why"}},
		{"in a dump", wire.TypeDone, ackTLVs, text, nlsock.KernelError{Text: "why", InDump: true}},
		{"not announced", wire.TypeError, 0, slices.Concat(request, text), nlsock.KernelError{}},
		{"damaged", wire.TypeError, ackTLVs, slices.Concat(request, text[:len(text)-2]), nlsock.KernelError{}},
	} {
		k := &fakeKernel{answer: func(wire.Message) [][]byte {
			return [][]byte{wire.JoinMessages(wire.Message{Type: tt.typ, Flags: tt.flags, Seq: 1, Payload: append(wire.ErrorCode(syscall.EINVAL), tt.rest...)})}
		}}
		var got *nlsock.KernelError
		if _, err := exchange(t.Context(), k.pool(t), nlsock.Dump, ""); !errors.As(err, &got) {
			t.Fatalf("%s: got the error %v", tt.name, err)
		}
		tt.want.Errno = syscall.EINVAL
		test.Equal(t, tt.name, *got, tt.want)
	}
}

func TestSeamVariants(t *testing.T) {
	k := new(fakeKernel)
	p := k.pool(t)
	seen := map[int]bool{}
	for variant := 1; variant <= 8; variant++ {
		k.readSizes = nil
		e := p.Start(t.Context(), &nlsock.Request{Type: dataType, Answer: nlsock.Dump, SeamVariant: variant})
		for e.Next() {
		}
		e.Close()
		test.Check(t, e.Err())
		if first := k.readSizes[0]; seen[first] || first >= k.readSizes[1] {
			t.Errorf("variant %d read with the sizes %v, after first reads of %v", variant, k.readSizes, seen)
		}
		seen[k.readSizes[0]] = true
		test.Equal(t, "open sockets", k.open.Load(), 1)
	}
}

// Room may understate, but a list loses objects if it ever overstates.
func TestRoom(t *testing.T) {
	const overhead = 320 // the kernel's share of a datagram, in most builds
	small := min(os.Getpagesize(), 8<<10)
	k := &fakeKernel{answer: func(wire.Message) [][]byte {
		return [][]byte{data(1, ""), data(1, strings.Repeat("x", 10_000)), data(1, "")}
	}}
	e := k.pool(t).Start(t.Context(), &nlsock.Request{Answer: nlsock.Dump})
	defer e.Close()
	// A short datagram may be one whose large allocation failed.
	for _, size := range []int{small, 32 << 10, small} {
		e.Next()
		if left := size - overhead - wire.HeaderLen - len(e.Payload()); e.Room() > left || e.Room() < left-1000 {
			t.Errorf("Room is %d, and %d bytes were left", e.Room(), left)
		}
	}
}
