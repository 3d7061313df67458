//go:build linux

// Package agent is the guest's init, and the protocol that it speaks with the
// host. It uses only the standard library, so that it can be compiled from
// Source for a guest of another architecture.
package agent

import (
	"embed"
	"encoding/binary"
	"fmt"
	"io"
	"sync"
)

// Source is this package's code.
//
//go:embed protocol.go init.go system.go outputs.go kernellog.go
var Source embed.FS

// Where the initramfs holds the agent and its Job, encoded with gob. Unlike
// JSON, gob keeps strings that are not UTF-8.
const (
	InitPath = "/.rdmavm/init"
	JobPath  = "/.rdmavm/job"
)

// A Job says what a guest is to do.
type Job struct {
	Virtio  bool     // the host listens on a virtio port, not the second serial port
	Modules []string // files to load, in order
	Path    string
	Args    []string
	Env     []string
	Dir     string
	Outputs []string // files and directories to send back if they change
}

// A Kind says what a frame means.
type Kind byte

// Frames from the guest.
const (
	Starting  Kind = iota + 1 // the boot is over, and the program is about to start
	Stdout                    // bytes
	Stderr                    // bytes
	WantStdin                 // the guest has room for one Stdin frame
	FileStart                 // an absolute path
	FileData                  // bytes
	FileEnd                   // the permission bits, as a Number
	Exited                    // the wait status, as a Number
	Failed                    // the agent's error
	Report                    // a line of a warning in the kernel's log
)

// Frames from the host.
const (
	Stdin  Kind = iota + 64 // bytes, or none at the end of input
	Signal                  // a Number
)

// MaxPayload is the most that a frame carries.
const MaxPayload = 32 << 10

// A Frame is a message. On the wire it is the kind, a 16-bit little-endian
// length and the payload.
type Frame struct {
	Kind    Kind
	Payload []byte
}

// Number returns the payload that SendNumber sent, or 0.
func (f Frame) Number() uint32 {
	if len(f.Payload) != 4 {
		return 0
	}
	return binary.LittleEndian.Uint32(f.Payload)
}

// A Link carries frames over a byte stream. Any number of goroutines may send,
// and one may receive.
type Link struct {
	stream  io.ReadWriter
	sending sync.Mutex
}

// NewLink returns a Link that uses stream.
func NewLink(stream io.ReadWriter) *Link { return &Link{stream: stream} }

// Send sends a frame.
func (l *Link) Send(kind Kind, payload []byte) error {
	if len(payload) > MaxPayload {
		return fmt.Errorf("frame of %d bytes is too long", len(payload))
	}
	frame := binary.LittleEndian.AppendUint16([]byte{byte(kind)}, uint16(len(payload)))
	l.sending.Lock()
	defer l.sending.Unlock()
	_, err := l.stream.Write(append(frame, payload...))
	return err
}

// SendNumber sends a frame that holds n.
func (l *Link) SendNumber(kind Kind, n uint32) error {
	return l.Send(kind, binary.LittleEndian.AppendUint32(nil, n))
}

// SendAll sends frames until r ends.
func (l *Link) SendAll(kind Kind, r io.Reader) error {
	buf := make([]byte, MaxPayload)
	for {
		n, err := r.Read(buf)
		if n > 0 {
			if err := l.Send(kind, buf[:n]); err != nil {
				return err
			}
		}
		if err == io.EOF {
			return nil
		}
		if err != nil {
			return err
		}
	}
}

// Receive waits for a frame.
func (l *Link) Receive() (Frame, error) {
	var header [3]byte
	if _, err := io.ReadFull(l.stream, header[:]); err != nil {
		return Frame{}, err
	}
	frame := Frame{Kind: Kind(header[0]), Payload: make([]byte, binary.LittleEndian.Uint16(header[1:]))}
	_, err := io.ReadFull(l.stream, frame.Payload)
	return frame, err
}
