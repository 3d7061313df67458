package rdmatest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"

	"github.com/rdmanl/rdmanl/verbs"
)

// Send sends count messages of size bytes between two RC QPs on the device, one
// after the other, and checks that each arrives intact. The port's rdma_sends
// and rdma_recvs counters each grow by count. It leaves no object behind.
func (d *Device) Send(tb TB, count, size int) {
	tb.Helper()
	if err := d.send(count, size); err != nil {
		tb.Fatalf("rdmatest: send %d messages of %d bytes on %s: %v", count, size, d.Name, err)
	}
}

func (d *Device) send(count, size int) error {
	if count < 0 || size < 0 || size >= 1<<30 {
		return errors.New("neither can be negative, and a message must be under 1 GiB")
	}
	c, err := d.open()
	if err != nil {
		return err
	}
	defer c.Close()
	pd, err := c.AllocPD()
	if err != nil {
		return err
	}
	sender, receiver, err := pd.Pair(verbs.QPConfig{MaxSend: 1, MaxRecv: 1})
	if err != nil {
		return err
	}
	mr, err := pd.RegisterMR(make([]byte, 2*size+1), verbs.AccessLocalWrite) // a region cannot be empty
	if err != nil {
		return err
	}
	out, in := mr.Bytes()[:size], mr.Bytes()[size:2*size]
	random := rand.NewChaCha8([32]byte{})

	sendOne := func(id uint64) error {
		ctx, cancel := context.WithTimeout(context.Background(), waitLimit)
		defer cancel()
		_, _ = random.Read(out) // never fails
		if err := errors.Join(receiver.PostRecv(id, mr.SGE(size, size)), sender.PostSend(id, mr.SGE(0, size))); err != nil {
			return err
		}
		if _, err := sender.SendCQ().Wait(ctx, id); err != nil {
			return err
		}
		got, err := receiver.RecvCQ().Wait(ctx, id)
		if err == nil && (int(got.Length) != size || !bytes.Equal(in, out)) {
			err = fmt.Errorf("message %d arrived damaged", id)
		}
		return err
	}
	for id := range uint64(count) {
		if err := sendOne(id); err != nil {
			return err
		}
	}
	return nil
}
