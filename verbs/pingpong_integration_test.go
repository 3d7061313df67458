//go:build integration

package verbs_test

import (
	"bytes"
	"context"
	"encoding/hex"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/verbs"
)

// A pingpong is a run of rdma-core's ibv_rc_pingpong, or of the same exchange in Go.
type pingpong struct {
	size, rounds int
	events       bool   // sleep for completions rather than poll
	idle         func() // unless nil, the Go end calls it after each empty poll
}

const (
	pingpongDepth  = 500 // its receives in flight
	pingpongInline = 16  // the longest message that it sends inline
)

// start runs ibv_rc_pingpong on dev. With a host it is the client.
func (p pingpong) start(r *rig, port int, host ...string) (wait func() string) {
	r.Helper()
	args := []string{"-d", r.dev.Name, "-g", strconv.Itoa(r.dev.GIDIndex), "-p", strconv.Itoa(port), "-s", strconv.Itoa(p.size), "-n", strconv.Itoa(p.rounds)}
	if p.events {
		args = append(args, "-e")
	}
	var out bytes.Buffer
	cmd := exec.CommandContext(p.deadline(r), "ibv_rc_pingpong", append(args, host...)...)
	cmd.Stdout, cmd.Stderr = &out, &out
	test.Check(r, cmd.Start())
	r.Cleanup(func() { _ = cmd.Wait() }) // the context has killed it, if it still ran
	return func() string {
		r.Helper()
		if err := cmd.Wait(); err != nil {
			r.Fatalf("%v: %v\n%s", cmd, err, &out)
		}
		return out.String()
	}
}

func (p pingpong) deadline(r *rig) context.Context {
	ctx, cancel := context.WithTimeout(r.Context(), test.WaitLimit+time.Duration(p.rounds)*50*time.Millisecond)
	r.Cleanup(cancel)
	return ctx
}

func (r *rig) listen() (*net.TCPListener, int) {
	listener := test.Must(net.ListenTCP("tcp", net.TCPAddrFromAddrPort(netip.AddrPortFrom(r.dev.Addr, 0))))(r)
	test.Check(r, listener.SetDeadline(time.Now().Add(test.WaitLimit)))
	return listener, listener.Addr().(*net.TCPAddr).Port
}

func (r *rig) freePort() int {
	listener, port := r.listen()
	test.Check(r, listener.Close())
	return port
}

// ibv_rc_pingpong's ends exchange "LID:QPN:PSN:GID\0" over TCP.
const endpointSize = len("0000:000000:000000:") + 32 + 1

func (r *rig) writeEndpoint(w io.Writer, e verbs.Endpoint) {
	test.Must(fmt.Fprintf(w, "0000:%06x:%06x:%x\x00", e.QPN, e.PSN, e.Addr.As16()))(r)
}

func (r *rig) readEndpoint(conn io.Reader) verbs.Endpoint {
	text := make([]byte, endpointSize)
	test.Must(io.ReadFull(conn, text))(r)
	fields := strings.Split(string(text[:endpointSize-1]), ":")
	number := func(s string) uint32 { return uint32(test.Must(strconv.ParseUint(s, 16, 32))(r)) }
	addr, _ := netip.AddrFromSlice(test.Must(hex.DecodeString(fields[3]))(r))
	return verbs.Endpoint{Addr: addr, QPN: number(fields[1]), PSN: number(fields[2]), MTU: 1024}
}

// A pingpongEnd is one end of a pingpong, made as ibv_rc_pingpong makes its own.
type pingpongEnd struct {
	pingpong
	qp       *verbs.QP
	cq       *verbs.CQ
	mr       *verbs.MR // what it sends, then room for what it receives
	end      verbs.Endpoint
	receives int // posted and not used up
}

const (
	recvID = 1
	sendID = 2
)

func (p pingpong) newEnd(r *rig) *pingpongEnd {
	cq := test.Must(r.ctx.CreateCQ(pingpongDepth + 1))(r)
	qp := test.Must(r.pd.CreateQP(verbs.QPConfig{SendCQ: cq, RecvCQ: cq, MaxSend: 1, MaxRecv: pingpongDepth}))(r)
	mr := test.Must(r.pd.RegisterMR(make([]byte, 2*p.size), verbs.AccessLocalWrite))(r)
	return &pingpongEnd{p, qp, cq, mr, test.Must(qp.Endpoint())(r), 0}
}

func (p *pingpongEnd) connect(r *rig, remote verbs.Endpoint) {
	test.Check(r, p.qp.Connect(p.end, remote))
	test.Check(r, p.refill())
}

// refill posts receives in bulk when they run out, as ibv_rc_pingpong does.
func (p *pingpongEnd) refill() error {
	if p.receives > 1 {
		return nil
	}
	for ; p.receives < pingpongDepth; p.receives++ {
		if err := p.qp.PostRecv(recvID, p.mr.SGE(p.size, p.size)); err != nil {
			return err
		}
	}
	return nil
}

func (p *pingpongEnd) send() error {
	if p.size <= pingpongInline {
		return p.qp.Start().Send(sendID).Inline(p.mr.Bytes()[:p.size]).Complete()
	}
	return p.qp.PostSend(sendID, p.mr.SGE(0, p.size))
}

// run sends and receives p.rounds messages. Unless it is nil, beforeSend is
// called with the number received so far.
func (p *pingpongEnd) run(ctx context.Context, sendsFirst bool, beforeSend func(received int) error) error {
	var (
		sent, received, done int
		out                  [2]verbs.Completion
	)
	for done < p.rounds || received < p.rounds {
		if sent == done && sent < p.rounds && (sent < received || sendsFirst && sent == received) {
			if beforeSend != nil {
				if err := beforeSend(received); err != nil {
					return err
				}
			}
			if err := p.send(); err != nil {
				return err
			}
			sent++
		}
		n, err := p.collect(ctx, out[:])
		for _, c := range out[:n] {
			switch {
			case c.Status != verbs.StatusSuccess:
				return c.Status
			case c.ID == sendID:
				done++
			case int(c.Length) != p.size:
				return fmt.Errorf("received %d bytes, want %d", c.Length, p.size)
			default:
				received++
				p.receives--
			}
		}
		if err == nil {
			err = p.refill()
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// collect returns one completion or more.
func (p *pingpongEnd) collect(ctx context.Context, out []verbs.Completion) (int, error) {
	for try := 1; ; try++ {
		n, err := p.cq.Poll(out)
		switch {
		case n > 0 || err != nil:
			return n, err
		case !p.events:
			if p.idle != nil {
				p.idle()
			}
			if try%1024 == 0 {
				err = ctx.Err()
			}
		case try%2 == 0:
			err = p.cq.WaitEvent(ctx)
		default:
			err = p.cq.Arm(false)
		}
		if err != nil {
			return 0, err
		}
	}
}

func TestAgainstLibibverbs(t *testing.T) {
	r := newRig(t)
	p := pingpong{size: 5000, rounds: 100, events: true}

	// ibv_rc_pingpong sends from the buffer that it receives into. So it starts
	// with its own byte, and from then on returns what it was sent.
	runChecked := func(r *rig, goEnd *pingpongEnd, sendsFirst bool) {
		out, in := goEnd.mr.Bytes()[:p.size], goEnd.mr.Bytes()[p.size:]
		copy(out, bytes.Repeat([]byte{0x7b}, p.size))
		test.Check(r, goEnd.run(p.deadline(r), sendsFirst, func(received int) error {
			if received > 0 && !bytes.Equal(in, out) {
				return fmt.Errorf("message %d is not the one before it", received)
			}
			return test.ErrOf(r.random.Read(out))
		}))
	}
	wantFinished := func(r *rig, output string) {
		test.Contains(r, output, fmt.Sprintf("%d bytes in", 2*p.size*p.rounds))
	}

	r.run("as its server", func(r *rig) {
		goEnd := p.newEnd(r)
		listener, port := r.listen()
		defer listener.Close()
		wait := p.start(r, port, r.dev.Addr.String())
		conn := test.Must(listener.Accept())(r)
		defer conn.Close()
		goEnd.connect(r, r.readEndpoint(conn))
		r.writeEndpoint(conn, goEnd.end)
		runChecked(r, goEnd, false)
		wantFinished(r, wait())
	})

	r.run("as its client", func(r *rig) {
		goEnd, port := p.newEnd(r), r.freePort()
		wait := p.start(r, port)
		r.awaitListener(port)
		conn := test.Must(net.Dial("tcp", netip.AddrPortFrom(r.dev.Addr, uint16(port)).String()))(r)
		defer conn.Close()
		r.writeEndpoint(conn, goEnd.end)
		goEnd.connect(r, r.readEndpoint(conn))
		test.Must(io.WriteString(conn, "done\x00"))(r)
		runChecked(r, goEnd, true)
		wantFinished(r, wait())
	})
}

// awaitListener reads the socket tables, because the server accepts only once.
func (r *rig) awaitListener(port int) {
	r.Helper()
	listening := regexp.MustCompile(fmt.Sprintf(`:%04X 0+:0000 0A`, port))
	test.Eventually(r, "ibv_rc_pingpong to listen", func() bool {
		return slices.ContainsFunc([]string{"/proc/net/tcp", "/proc/net/tcp6"}, func(path string) bool {
			table, _ := os.ReadFile(path)
			return listening.Match(table)
		})
	})
}
