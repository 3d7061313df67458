package rdmatest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"

	"github.com/rdmanl/rdmanl/verbs"
)

// Send sends count messages of size bytes between two RC QPs, one after the other,
// and checks that each arrives intact. The port's rdma_sends and rdma_recvs counters
// each grow by count. It leaves no object behind.
//
// On a device of a pair, each message crosses the link and gets a reply. So the
// counters of both devices grow, and Send fails if the link is dead.
//
// Up to Linux 6.12, rxe cannot send outside the initial network namespace, and Send
// skips the test there.
func (d *Device) Send(tb TB, count, size int) {
	tb.Helper()
	err := d.send(count, size)
	if err == nil {
		return
	}
	// The status that a missing route leads to differs between kernels.
	if errors.As(err, new(verbs.Status)) && d.set != nil && d.set.noRXESocket {
		err = onlyInInitialNamespace(err)
	}
	skipOrCheck(tb, fmt.Errorf("send %d messages of %d bytes on %s: %w", count, size, d.Name, err))
}

func (d *Device) send(count, size int) error {
	if count < 0 || size < 0 || size >= 1<<30 {
		return errors.New("neither can be negative, and a message must be under 1 GiB")
	}
	devices := [2]*Device{d, d}
	if d.link != nil {
		devices[1] = d.link.peerOf(d)
	}
	var sides [2]side
	for i, dev := range devices {
		c, err := dev.open()
		if err != nil {
			return err
		}
		defer c.Close()
		if sides[i], err = newSide(c, size); err != nil {
			return err
		}
	}
	near, far := sides[0], sides[1]
	if err := near.qp.Connect(near.endpoint, far.endpoint); err != nil {
		return err
	}
	if err := far.qp.Connect(far.endpoint, near.endpoint); err != nil {
		return err
	}
	random := rand.NewChaCha8([32]byte{})
	for id := range uint64(count) {
		err := near.sendTo(far, id, random)
		if err == nil && d.link != nil {
			err = far.sendTo(near, id, random)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// A side is a QP, and memory for one message.
type side struct {
	qp       *verbs.QP
	endpoint verbs.Endpoint
	buf      []byte
	sge      verbs.SGE
}

func newSide(c *verbs.Context, size int) (s side, err error) {
	pd, err := c.AllocPD()
	if err != nil {
		return s, err
	}
	mr, err := pd.RegisterMR(make([]byte, size+1), verbs.AccessLocalWrite) // a region cannot be empty
	if err != nil {
		return s, err
	}
	s.buf, s.sge = mr.Bytes()[:size], mr.SGE(0, size)
	if s.qp, err = pd.CreateQP(verbs.QPConfig{MaxSend: 1, MaxRecv: 1}); err != nil {
		return s, err
	}
	s.endpoint, err = s.qp.Endpoint()
	return s, err
}

func (s side) sendTo(to side, id uint64, random *rand.ChaCha8) error {
	ctx, cancel := context.WithTimeout(context.Background(), waitLimit)
	defer cancel()
	_, _ = random.Read(s.buf) // never fails
	if err := errors.Join(to.qp.PostRecv(id, to.sge), s.qp.PostSend(id, s.sge)); err != nil {
		return err
	}
	if _, err := s.qp.SendCQ().Wait(ctx, id); err != nil {
		return err
	}
	got, err := to.qp.RecvCQ().Wait(ctx, id)
	if err == nil && (int(got.Length) != len(s.buf) || !bytes.Equal(to.buf, s.buf)) {
		err = fmt.Errorf("message %d arrived damaged", id)
	}
	return err
}
