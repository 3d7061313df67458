package rdmatest

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"os"
	"runtime"
	"unsafe"

	"github.com/rdmanl/rdmanl"
)

// From rdma_user_cm.h.
const (
	cmCreateID  = 0
	cmDestroyID = 1
	cmBindIP    = 2

	cmPortSpaceTCP = 0x0106
	afInet         = 2
)

type cmHeader struct {
	Command uint32
	In, Out uint16
}

type cmCreate struct {
	_, Reply  uint64
	PortSpace uint16
	_         [6]byte
}

type cmDestroy struct {
	Reply uint64
	ID, _ uint32
}

type cmBind struct {
	_         uint64
	Family, _ uint16 // port 0 takes a free one
	Addr      [4]byte
	_         [20]byte // room for an IPv6 address
	ID        uint32
}

// A cm is an open file of the RDMA connection manager. Closing the file destroys
// the CM IDs that were made through it.
type cm struct{ file *os.File }

func openCM(conn *rdmanl.Conn) (*cm, error) {
	var file *os.File
	node, err := conn.Chardev(rdmanl.ChardevReq{ChardevType: "rdma_cm"})
	if err == nil {
		file, err = os.OpenFile("/dev/infiniband/"+node.Name, os.O_RDWR, 0)
	}
	if errors.Is(err, os.ErrNotExist) || errors.Is(err, errors.ErrUnsupported) {
		return nil, &unavailableError{reason: "there is no /dev/infiniband/rdma_cm", module: "rdma_ucm", cause: err}
	}
	return &cm{file}, err
}

// bind makes a CM ID and binds it to addr. The kernel then lists it under the
// device that has addr.
func (c *cm) bind(addr netip.Addr) (io.Closer, error) {
	id, err := cmCommand(c, cmCreateID, func(reply uint64) cmCreate {
		return cmCreate{Reply: reply, PortSpace: cmPortSpaceTCP}
	})
	if err != nil {
		return nil, fmt.Errorf("create CM ID: %w", err)
	}
	if _, err := cmCommand(c, cmBindIP, func(uint64) cmBind {
		return cmBind{Family: afInet, Addr: addr.As4(), ID: id}
	}); err != nil {
		return nil, fmt.Errorf("bind CM ID to %v: %w", addr, err)
	}
	return cmID{c, id}, nil
}

type cmID struct {
	cm *cm
	id uint32
}

func (c cmID) Close() error {
	_, err := cmCommand(c.cm, cmDestroyID, func(reply uint64) cmDestroy { return cmDestroy{Reply: reply, ID: c.id} })
	if err != nil {
		return fmt.Errorf("rdmatest: destroy CM ID: %w", err)
	}
	return nil
}

// cmCommand runs a command and returns its 32-bit reply. The kernel writes the
// reply to an address inside the command's body, so build is given that address
// to make the body with.
func cmCommand[T any](c *cm, command uint32, build func(reply uint64) T) (uint32, error) {
	var (
		reply uint32
		pins  runtime.Pinner
	)
	pins.Pin(&reply)
	defer pins.Unpin()
	message := struct {
		Header cmHeader
		Body   T
	}{Body: build(uint64(uintptr(unsafe.Pointer(&reply))))}
	message.Header = cmHeader{command, uint16(binary.Size(message.Body)), uint16(unsafe.Sizeof(reply))}
	err := binary.Write(c.file, binary.NativeEndian, message)
	return reply, err
}
