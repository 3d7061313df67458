package verbs

import (
	"runtime"
	"unsafe"
)

// Everything goes through ioctl. The older write interface refuses a thread
// whose credentials are not the very object that opened the file, which a Go
// program cannot promise.

// A call is one ioctl in the making.
type ioctlCall struct {
	header      ioctlHeader
	attrs       [5]ioctlAttr
	pins        runtime.Pinner // the buffers whose addresses are in attrs
	nonBlocking bool           // it never sleeps
}

func (c *ioctlCall) addAttr(id uint16, length int, data uint64) {
	c.attrs[c.header.numAttrs] = ioctlAttr{id: id, length: uint16(length), flags: attrFlagMandatory, data: data}
	c.header.numAttrs++
}

// in adds an input, which goes by value if it fits.
func (c *ioctlCall) addInput(id uint16, b []byte) {
	var data uint64
	if len(b) > len(bytesOf(&data)) {
		c.addAttr(id, len(b), pin(&c.pins, b))
	} else if len(b) > 0 {
		copy(bytesOf(&data), b)
		c.addAttr(id, len(b), data)
	}
}

func (c *ioctlCall) addOutput(id uint16, b []byte) {
	if len(b) > 0 {
		c.addAttr(id, len(b), pin(&c.pins, b))
	}
}

// run makes the call and ends it.
func (c *ioctlCall) run(fd int, m method) error {
	defer c.pins.Unpin()
	return c.invoke(fd, m)
}

// invoke makes the call, and leaves it ready to be made again.
func (c *ioctlCall) invoke(fd int, m method) error {
	c.header.method, c.header.driver = m, driverRXE
	c.header.length = uint16(unsafe.Sizeof(c.header)) + c.header.numAttrs*uint16(unsafe.Sizeof(c.attrs[0]))
	if err := ioctl(fd, &c.header, c.nonBlocking); err != nil {
		return translateErrno(err)
	}
	return nil
}

// buffers are a command's arguments and replies, for the core and for rxe.
type buffers struct{ in, out, driverIn, driverOut []byte }

// setCommand makes c one of the classic commands, for methodInvokeWrite.
func (c *ioctlCall) setCommand(cmd command, b buffers) {
	c.nonBlocking = cmd == cmdPostSend || cmd == cmdReqNotifyCQ
	c.addAttr(attrWriteCmd, 8, uint64(cmd))
	c.addInput(attrCoreIn, b.in)
	c.addOutput(attrCoreOut, b.out)
	c.addInput(attrDriverIn, b.driverIn)
	c.addOutput(attrDriverOut, b.driverOut)
}

// command runs one of the classic commands. The caller holds c.mu.
func (c *Context) command(cmd command, b buffers) error {
	var call ioctlCall
	call.setCommand(cmd, b)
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

// viewAs views the start of b as a T, which holds no pointers.
func viewAs[T any](b []byte) *T {
	var v *T
	return (*T)(unsafe.Pointer(&b[:unsafe.Sizeof(*v)][0]))
}
