//go:build linux

package netlink

import (
	"bytes"
	"encoding/binary"
	"errors"
	"os/exec"
	"testing"

	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/rdmatest"
)

const (
	typeQPGet    = 5<<10 | 10
	typeMRGet    = 5<<10 | 13
	typeStatGet  = 5<<10 | 17
	attrDevIndex = 1
	attrPort     = 3
	attrQPTable  = 19
)

// request encodes a request about a device, and about its port unless that is 0.
func request(b *testing.B, typ netlink.HeaderType, flags netlink.HeaderFlags, dev, port uint32) netlink.Message {
	e := netlink.NewAttributeEncoder()
	e.Uint32(attrDevIndex, dev)
	if port != 0 {
		e.Uint32(attrPort, port)
	}
	data, err := e.Encode()
	test.Check(b, err)
	return netlink.Message{
		Header: netlink.Header{Length: uint32(unix.SizeofNlMsghdr + len(data)), Type: typ, Flags: netlink.Request | flags},
		Data:   data,
	}
}

// floor is the least that any program can do: it sends the request on a plain
// socket, reads with 32 KiB and decodes nothing. It finds nothing, either.
func floor(b *testing.B, m netlink.Message) func() (int, error) {
	fd, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_RAW|unix.SOCK_CLOEXEC, unix.NETLINK_RDMA)
	test.Check(b, err)
	b.Cleanup(func() { test.Check(b, unix.Close(fd)) })
	out, err := m.MarshalBinary()
	test.Check(b, err)
	in := make([]byte, 32<<10)
	return func() (int, error) {
		_, err := unix.Write(fd, out)
		for err == nil {
			if _, err = unix.Read(fd, in); err != nil {
				break
			}
			typ := binary.NativeEndian.Uint16(in[4:])
			if typ == unix.NLMSG_ERROR || typ == unix.NLMSG_DONE && binary.NativeEndian.Uint32(in[unix.SizeofNlMsghdr:]) != 0 {
				return 0, errors.New("the kernel refused")
			}
			if typ == unix.NLMSG_DONE || m.Header.Flags&netlink.Dump == 0 {
				break
			}
		}
		return 0, err
	}
}

// qpsInFirstMessage counts the entries of a full-sized message.
func qpsInFirstMessage(b *testing.B, dev uint32) int {
	c, err := netlink.Dial(unix.NETLINK_RDMA, &netlink.Config{MessageBufferSize: 32 << 10})
	test.Check(b, err)
	defer c.Close()
	messages, err := c.Execute(request(b, typeQPGet, netlink.Dump, dev, 0))
	test.Check(b, err)
	qps, err := decodeQPs(nil, messages[1]) // A new socket's first is small.
	test.Check(b, err)
	return len(qps)
}

// mdlayherQPs lists QPs as mdlayher/netlink's documentation would have it.
func mdlayherQPs(b *testing.B, dev uint32) func() (int, error) {
	c, err := netlink.Dial(unix.NETLINK_RDMA, nil)
	test.Check(b, err)
	b.Cleanup(func() { test.Check(b, c.Close()) })
	req := request(b, typeQPGet, netlink.Dump, dev, 0)
	return func() (int, error) {
		messages, err := c.Execute(req)
		if err != nil {
			return 0, err
		}
		var qps []rdmanl.QP
		for _, m := range messages {
			if qps, err = decodeQPs(qps, m); err != nil {
				return 0, err
			}
		}
		return len(qps), nil
	}
}

func decodeQPs(qps []rdmanl.QP, m netlink.Message) ([]rdmanl.QP, error) {
	d, err := netlink.NewAttributeDecoder(m.Data)
	if err != nil {
		return nil, err
	}
	for d.Next() {
		if d.Type() != attrQPTable {
			continue
		}
		d.Nested(func(table *netlink.AttributeDecoder) error {
			for table.Next() {
				table.Nested(func(entry *netlink.AttributeDecoder) error {
					qps = append(qps, decodeQP(entry))
					return nil
				})
			}
			return nil
		})
	}
	return qps, d.Err()
}

func decodeQP(d *netlink.AttributeDecoder) (qp rdmanl.QP) {
	for d.Next() {
		switch d.Type() {
		case attrPort:
			qp.Port = d.Uint32()
		case 21:
			qp.QPN = d.Uint32()
		case 22:
			qp.RemoteQPN = new(d.Uint32())
		case 23:
			qp.RQPSN = new(d.Uint32())
		case 24:
			qp.SQPSN = d.Uint32()
		case 25:
			qp.PathMigState = new(d.Uint8())
		case 26:
			qp.Type = d.Uint8()
		case 27:
			qp.State = d.Uint8()
		case 28:
			qp.PID = d.Uint32()
		case 29:
			qp.KernName = d.String()
		case 60:
			qp.PDN = new(d.Uint32())
		}
	}
	return qp
}

// iproute2QPs runs the rdma command. Reading its output would be our cost and not
// its own, so the QPs are counted in one run beforehand, and the timed runs write
// to /dev/null.
func iproute2QPs(b *testing.B, dev *rdmatest.Device) func() (int, error) {
	command := func() *exec.Cmd { return exec.Command("rdma", "-j", "res", "show", "qp") }
	count := bytes.Count(test.Must(command().Output())(b), []byte(`"ifname":"`+dev.Name+`"`))
	return func() (int, error) { return count, command().Run() }
}
