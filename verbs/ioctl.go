package verbs

import (
	"runtime"
	"unsafe"
)

// Everything goes through ioctl. The older write interface refuses a thread
// whose credentials are not the very object that opened the file, which a Go
// program cannot promise.

// A call is one ioctl in the making.
type call struct {
	header ioctlHeader
	attrs  [5]ioctlAttr
	pins   runtime.Pinner // the buffers whose addresses are in attrs
	brief  bool           // it never sleeps
}

func (c *call) value(id uint16, length int, data uint64) {
	c.attrs[c.header.numAttrs] = ioctlAttr{id: id, length: uint16(length), flags: attrFlagMandatory, data: data}
	c.header.numAttrs++
}

// in adds an input, which goes by value if it fits.
func (c *call) in(id uint16, b []byte) {
	var data uint64
	if len(b) > len(bytesOf(&data)) {
		c.value(id, len(b), pin(&c.pins, b))
	} else if len(b) > 0 {
		copy(bytesOf(&data), b)
		c.value(id, len(b), data)
	}
}

func (c *call) out(id uint16, b []byte) {
	if len(b) > 0 {
		c.value(id, len(b), pin(&c.pins, b))
	}
}

// run makes the call and ends it.
func (c *call) run(fd int, m method) error {
	defer c.pins.Unpin()
	return c.invoke(fd, m)
}

// invoke makes the call, and leaves it ready to be made again.
func (c *call) invoke(fd int, m method) error {
	c.header.method, c.header.driver = m, driverRXE
	c.header.length = uint16(unsafe.Sizeof(c.header)) + c.header.numAttrs*uint16(unsafe.Sizeof(c.attrs[0]))
	if err := ioctl(fd, &c.header, c.brief); err != nil {
		return explain(err)
	}
	return nil
}

// buffers are a command's arguments and replies, for the core and for rxe.
type buffers struct{ in, out, driverIn, driverOut []byte }

// carry makes c one of the classic commands, for methodInvokeWrite.
func (c *call) carry(cmd command, b buffers) {
	c.brief = cmd == cmdPostSend || cmd == cmdReqNotifyCQ
	c.value(attrWriteCmd, 8, uint64(cmd))
	c.in(attrCoreIn, b.in)
	c.out(attrCoreOut, b.out)
	c.in(attrDriverIn, b.driverIn)
	c.out(attrDriverOut, b.driverOut)
}

// command runs one of the classic commands. The caller holds c.mu.
func (c *Context) command(cmd command, b buffers) error {
	var call call
	call.carry(cmd, b)
	return call.run(c.fd, methodInvokeWrite)
}

// pin returns an address of b that holds until p is unpinned. Pin makes its
// argument escape, so the compiler never leaves b on a stack, which can move.
func pin(p *runtime.Pinner, b []byte) uint64 {
	p.Pin(&b[0])
	return uint64(uintptr(unsafe.Pointer(&b[0])))
}

func bytesOf[T any](v *T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(v)), unsafe.Sizeof(*v))
}

// overlay views the start of b as a T, which holds no pointers.
func overlay[T any](b []byte) *T {
	var v *T
	return (*T)(unsafe.Pointer(&b[:unsafe.Sizeof(*v)][0]))
}
