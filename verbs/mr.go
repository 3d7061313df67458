package verbs

import (
	"errors"
	"fmt"
	"runtime"
	"syscall"
)

// Access is a set of rights to a region, a window or a QP. Zero allows only
// reading by local requests.
type Access uint32

// The access rights. Remote writes and atomics to a region need
// AccessLocalWrite too. Flushes need [DeviceAttr.Flush].
const (
	AccessLocalWrite      Access = 1 << 0 // receives, reads and atomics may write to it
	AccessRemoteWrite     Access = 1 << 1
	AccessRemoteRead      Access = 1 << 2
	AccessRemoteAtomic    Access = 1 << 3
	AccessBind            Access = 1 << 4 // windows may be bound to it
	AccessFlushGlobal     Access = 1 << 8
	AccessFlushPersistent Access = 1 << 9 // a region must be in persistent memory

	accessRemoteChange = AccessRemoteWrite | AccessRemoteAtomic
	accessFlush        = AccessFlushGlobal | AccessFlushPersistent
	accessWritable     = AccessLocalWrite | accessRemoteChange | AccessBind
	accessAll          = accessWritable | AccessRemoteRead | accessFlush
)

func (c *Context) checkAccess(access Access) error {
	if access&^accessAll != 0 {
		return invalid("unknown access rights %#x", uint32(access&^accessAll))
	}
	if access&accessFlush != 0 && !c.limits.Flush {
		return unsupported("flush")
	}
	return nil
}

func (c *Context) checkRegionAccess(access Access) error {
	if access&accessRemoteChange != 0 && access&AccessLocalWrite == 0 {
		return invalid("remote writes and atomics need AccessLocalWrite too")
	}
	return c.checkAccess(access)
}

// An MR is a memory region: a buffer that work requests can use.
type MR struct {
	object
	buf        []byte
	pins       runtime.Pinner
	addr       uint64
	lkey, rkey uint32
	writable   bool // the kernel pinned its pages for writing

	pd     *PD // guarded by ctx.mu, as is access
	access Access
}

// RegisterMR registers buf, which must not be empty.
//
// Any slice is safe to pass. Passing it makes the compiler allocate it on the
// heap instead of on a stack, which can move. It is pinned and kept alive until
// the region is closed, and stays valid afterwards. Memory from mmap works too.
func (pd *PD) RegisterMR(buf []byte, access Access) (*MR, error) {
	mr := &MR{buf: buf, pd: pd, access: access, writable: access&accessWritable != 0}
	return create(&orZero(pd).object, "MR", mr, func() error {
		if len(buf) == 0 {
			return invalid("the buffer is empty")
		}
		if err := pd.ctx.checkRegionAccess(access); err != nil {
			return err
		}
		mr.addr = pin(&mr.pins, buf)
		cmd := regMRCmd{start: mr.addr, length: uint64(len(buf)), iova: mr.addr, pd: pd.handle, access: access}
		var resp regMRResp
		err := pd.ctx.command(cmdRegMR, buffers{in: bytesOf(&cmd), out: bytesOf(&resp)})
		if errors.Is(err, syscall.ENOMEM) {
			return fmt.Errorf("%w (raise RLIMIT_MEMLOCK, with ulimit -l)", err)
		}
		mr.handle, mr.lkey, mr.rkey = resp.handle, resp.lkey, resp.rkey
		return err
	})
}

// Reregister gives the region new rights and, unless pd is nil, a new domain.
// Its keys stay the same. rxe cannot change its memory, nor make a region
// writable that was registered read-only. Linux 5.10 and 6.1 lack the
// operation; 6.12 has it.
func (mr *MR) Reregister(pd *PD, access Access) error {
	return orZero(mr).withSoleControl("re-register MR", func() error {
		if pd == nil {
			pd = mr.pd
		}
		if err := errors.Join(pd.checkUsable(mr.ctx), mr.ctx.checkRegionAccess(access)); err != nil {
			return err
		}
		// rxe_rereg_user_mr on Linux 6.12 allows this, and rxe then writes to pages
		// that it pinned only for reading.
		if access&accessWritable != 0 && !mr.writable {
			return invalid("a region that was registered read-only cannot become writable")
		}
		cmd := reregMRCmd{handle: mr.handle, flags: reregAccess, pd: pd.handle, access: access}
		if pd != mr.pd {
			cmd.flags |= reregPD
		}
		if err := mr.ctx.command(cmdReregMR, buffers{in: bytesOf(&cmd), out: bytesOf(new(reregMRResp))}); err != nil {
			return err
		}
		mr.ctx.withWriteLock(func() { mr.pd, mr.access = pd, access })
		return nil
	})
}

// Close deregisters the region, to which no window may be bound. Requests that
// still name it complete with an error.
func (mr *MR) Close() error { return closeResource(orZero(mr)) }

func (mr *MR) destroy() error {
	err := mr.destroyNoReply(cmdDeregMR)
	if errors.Is(err, syscall.EINVAL) { // rxe_dereg_mr refuses for no other reason
		return busy("a window is still bound to it")
	}
	return err
}

func (mr *MR) release() { mr.pins.Unpin() }

// Bytes returns the buffer that was registered.
func (mr *MR) Bytes() []byte { return orZero(mr).buf }

// LKey returns the region's local key, as [rdmanl.MR] lists it.
func (mr *MR) LKey() uint32 { return orZero(mr).lkey }

// Remote returns what a peer needs to reach the region's first byte.
func (mr *MR) Remote() Remote { return Remote{Addr: orZero(mr).addr, Key: orZero(mr).rkey} }

// SGE names length bytes of the region, from offset on. The range is checked
// when it is posted.
func (mr *MR) SGE(offset, length int) SGE { return SGE{mr, offset, length} }

// A Remote is an address in a peer's region or window, with the key to it.
type Remote struct {
	Addr uint64
	Key  uint32
}

// Add returns r with its address moved by offset bytes.
func (r Remote) Add(offset int) Remote { return Remote{r.Addr + uint64(offset), r.Key} }

// An SGE is a scatter/gather element: a range of a local region.
type SGE struct {
	MR             *MR
	Offset, Length int
}

// encode returns s in the kernel's form. It checks that the region is open,
// belongs to pd, contains the range and has the rights in need.
func (s SGE) encode(pd *PD, need Access) (rxeSGE, error) {
	mr := s.MR
	if mr == nil {
		return rxeSGE{}, invalid("an SGE has no MR")
	}
	if err := pd.checkOwns(&mr.object, &mr.pd); err != nil {
		return rxeSGE{}, err
	}
	if s.Offset < 0 || s.Length < 0 || s.Length > len(mr.buf)-s.Offset {
		return rxeSGE{}, invalid("%d bytes at offset %d are outside an MR of %d bytes", s.Length, s.Offset, len(mr.buf))
	}
	switch missing := need &^ mr.access; {
	case missing&AccessLocalWrite != 0:
		return rxeSGE{}, invalid("the MR lacks AccessLocalWrite")
	case missing&AccessBind != 0:
		return rxeSGE{}, invalid("the MR lacks AccessBind")
	}
	return rxeSGE{addr: mr.addr + uint64(s.Offset), length: uint32(s.Length), lkey: mr.lkey}, nil
}
