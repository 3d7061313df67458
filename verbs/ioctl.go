package verbs

import (
	"runtime"
	"unsafe"
)

// Every command goes through ioctl, not through the older write interface.
// There, ib_safe_file_access refuses a thread whose struct cred is not the one
// that opened the file, and a goroutine can run on any thread.

// An ioctlCall is the argument of one RDMA_VERBS_IOCTL. The kernel reads the
// attributes from directly after the header, so those two fields must stay first.
type ioctlCall struct {
	header      ioctlHeader
	attrs       [5]ioctlAttr
	pins        runtime.Pinner // the buffers whose addresses are in attrs
	nonBlocking bool           // the kernel does not sleep in it
}

func (c *ioctlCall) addAttr(id uint16, length int, data uint64) {
	c.attrs[c.header.numAttrs] = ioctlAttr{id: id, length: uint16(length), flags: attrFlagMandatory, data: data}
	c.header.numAttrs++
}

// addInput adds an attribute for the kernel to read, unless b is empty. The ABI
// passes up to 8 bytes by value, and more by address.
func (c *ioctlCall) addInput(id uint16, b []byte) {
	var data uint64
	if len(b) > len(bytesOf(&data)) {
		c.addAttr(id, len(b), pin(&c.pins, b))
	} else if len(b) > 0 {
		copy(bytesOf(&data), b)
		c.addAttr(id, len(b), data)
	}
}

// addOutput adds an attribute for the kernel to write, unless b is empty.
func (c *ioctlCall) addOutput(id uint16, b []byte) {
	if len(b) > 0 {
		c.addAttr(id, len(b), pin(&c.pins, b))
	}
}

// run makes the call and unpins its buffers.
func (c *ioctlCall) run(fd int, m method) error {
	defer c.pins.Unpin()
	return c.invoke(fd, m)
}

// invoke makes the call and leaves its buffers pinned, so that it can be
// repeated.
func (c *ioctlCall) invoke(fd int, m method) error {
	c.header.method, c.header.driver = m, driverRXE
	c.header.length = uint16(unsafe.Sizeof(c.header)) + c.header.numAttrs*uint16(unsafe.Sizeof(c.attrs[0]))
	if err := ioctl(fd, &c.header, c.nonBlocking); err != nil {
		return translateErrno(err)
	}
	return nil
}

// buffers are a command's arguments and replies: in and out for the RDMA core,
// driverIn and driverOut for rxe.
type buffers struct{ in, out, driverIn, driverOut []byte }

// setCommand adds the attributes with which methodInvokeWrite runs cmd.
func (c *ioctlCall) setCommand(cmd command, b buffers) {
	c.nonBlocking = cmd == cmdPostSend || cmd == cmdReqNotifyCQ
	c.addAttr(attrWriteCmd, 8, uint64(cmd))
	c.addInput(attrCoreIn, b.in)
	c.addOutput(attrCoreOut, b.out)
	c.addInput(attrDriverIn, b.driverIn)
	c.addOutput(attrDriverOut, b.driverOut)
}

// command runs cmd on the context's file. The caller holds c.control or c.mu.
func (c *Context) command(cmd command, b buffers) error {
	var call ioctlCall
	call.setCommand(cmd, b)
	return call.run(c.fd, methodInvokeWrite)
}

// pin returns the address of b, which stays valid until p is unpinned. Pin makes
// its argument escape, so the compiler never leaves b on a stack, which can move.
func pin(p *runtime.Pinner, b []byte) uint64 {
	p.Pin(&b[0])
	return uint64(uintptr(unsafe.Pointer(&b[0])))
}

func bytesOf[T any](v *T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(v)), unsafe.Sizeof(*v))
}

// viewAs returns the start of b as a *T, without copying. T must hold no
// pointers.
func viewAs[T any](b []byte) *T {
	var v *T
	return (*T)(unsafe.Pointer(&b[:unsafe.Sizeof(*v)][0]))
}
