package netdev

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"os"
	"runtime"
	"unsafe"

	"golang.org/x/sys/unix"
)

// From linux/ethtool.h.
const (
	statsSet   = 1  // ETH_SS_STATS
	nameSize   = 32 // ETH_GSTRING_LEN
	valueSize  = 8
	maxEntries = 1 << 20 // far more than any driver has, and no overflow in 32 bits
)

// errChanged asks for another attempt.
var errChanged = errors.New("the set of counters changed")

// Counters returns what ethtool -S shows for the interface with an index. It is
// nil if the driver has no counters or the interface has gone. Of two counters with
// one name, the first is kept. It needs no privilege.
func (c *Conn) Counters(index uint32) (map[string]uint64, error) {
	return withName(c, index, c.readCounters)
}

func (c *Conn) busAddress(index uint32) (string, error) {
	return withName(c, index, func(name string) (string, error) {
		info := unix.EthtoolDrvinfo{Cmd: unix.ETHTOOL_GDRVINFO}
		err := c.ethtool(name, unsafe.Pointer(&info))
		return unix.ByteSliceToString(info.Bus_info[:]), err
	})
}

// withName calls read with the name of an interface, because the ethtool ioctl takes
// no index. The result counts only if the interface still has that name afterwards.
// It is zero if the interface has gone, or its driver lacks the operation.
func withName[T any](c *Conn, index uint32, read func(name string) (T, error)) (none T, _ error) {
	before, err := c.nameOf(index)
	for try := 0; before != ""; try++ {
		if try == tries {
			return none, ErrUnsettled
		}
		value, readErr := read(before)
		var after string
		if after, err = c.nameOf(index); after == before && !errors.Is(readErr, errChanged) {
			if errors.Is(readErr, unix.EOPNOTSUPP) {
				return none, nil
			}
			return value, readErr
		}
		before = after
	}
	return none, err
}

// nameOf returns "" if there is no such interface. It costs far less than asking for the link.
func (c *Conn) nameOf(index uint32) (string, error) {
	var request unix.Ifreq
	request.SetUint32(index)
	raw, err := c.nl.SyscallConn()
	if err != nil {
		return "", err
	}
	var ioctlErr error
	err = raw.Control(func(fd uintptr) { ioctlErr = unix.IoctlIfreq(int(fd), unix.SIOCGIFNAME, &request) })
	if err != nil || errors.Is(ioctlErr, unix.ENODEV) {
		return "", err
	}
	return request.Name(), os.NewSyscallError("SIOCGIFNAME", ioctlErr)
}

func (c *Conn) readCounters(netdev string) (map[string]uint64, error) {
	// This is struct ethtool_sset_info. The count stays 0 if the driver lacks the set.
	info := struct {
		cmd, _ uint32
		mask   uint64
		count  uint32
	}{cmd: unix.ETHTOOL_GSSET_INFO, mask: 1 << statsSet}
	if err := c.ethtool(netdev, unsafe.Pointer(&info)); err != nil || info.count == 0 {
		return nil, err
	}
	if info.count > maxEntries {
		return nil, os.NewSyscallError("ethtool", unix.EOVERFLOW)
	}
	readNames := func() ([]byte, error) {
		return c.readTable(netdev, nameSize, unix.ETHTOOL_GSTRINGS, statsSet, info.count)
	}
	names, err := readNames()
	if err != nil {
		return nil, err
	}
	values, err := c.readTable(netdev, valueSize, unix.ETHTOOL_GSTATS, info.count)
	if err != nil {
		return nil, err
	}
	// Trading receive queues for send queues can change the names and not their number.
	if again, err := readNames(); err != nil || !bytes.Equal(again, names) {
		return nil, cmp.Or(err, errChanged)
	}
	counters := make(map[string]uint64, info.count)
	for i := int(info.count) - 1; i >= 0; i-- {
		counters[unix.ByteSliceToString(names[i*nameSize:][:nameSize])] = binary.NativeEndian.Uint64(values[i*valueSize:])
	}
	return counters, nil
}

// readTable makes a request whose header ends with a number of entries, and returns
// the entries. It gives errChanged if the driver now has another number.
//
// On older kernels, ethtool_get_strings and ethtool_get_stats ignore that number and
// write all that the driver has. So the buffer lies outside Go's heap and ends in a
// page that cannot be written, which turns an overrun into EFAULT.
func (c *Conn) readTable(netdev string, entrySize int, header ...uint32) ([]byte, error) {
	count, start, page := header[len(header)-1], 4*len(header), os.Getpagesize()
	end := start + int(count)*entrySize
	writable := (end + page - 1) / page * page
	buf, err := unix.Mmap(-1, 0, writable+page, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	if err != nil {
		return nil, os.NewSyscallError("mmap", err)
	}
	defer unix.Munmap(buf) //nolint:errcheck // It fails only for what Mmap did not return.
	if err := unix.Mprotect(buf[writable:], unix.PROT_NONE); err != nil {
		return nil, os.NewSyscallError("mprotect", err)
	}
	for i, field := range header {
		binary.NativeEndian.PutUint32(buf[4*i:], field)
	}
	err = c.ethtool(netdev, unsafe.Pointer(&buf[0]))
	if binary.NativeEndian.Uint32(buf[start-4:]) != count {
		return nil, errChanged // The kernel writes the number before the entries.
	}
	return bytes.Clone(buf[start:end]), err
}

// ethtool makes a SIOCETHTOOL request, which any socket takes for its namespace.
func (c *Conn) ethtool(netdev string, data unsafe.Pointer) error {
	request := struct {
		name [unix.IFNAMSIZ]byte
		data unsafe.Pointer
		_    [16]byte // the rest of struct ifreq
	}{data: data}
	copy(request.name[:unix.IFNAMSIZ-1], netdev)
	raw, err := c.nl.SyscallConn()
	if err != nil {
		return err
	}
	c.inKernel.RLock()
	defer c.inKernel.RUnlock()
	return withoutLoadingModules(func() error {
		var errno unix.Errno
		err := raw.Control(func(fd uintptr) {
			_, _, errno = unix.Syscall(unix.SYS_IOCTL, fd, unix.SIOCETHTOOL, uintptr(unsafe.Pointer(&request)))
		})
		if errno != 0 {
			return os.NewSyscallError("ethtool", errno)
		}
		return err
	})
}

// withoutLoadingModules runs f with two of the thread's capabilities turned off. With
// either, dev_load takes the name of an interface that has just gone for the name of
// a module, and loads it.
func withoutLoadingModules(f func() error) error {
	const loading = 1<<unix.CAP_NET_ADMIN | 1<<unix.CAP_SYS_MODULE
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	header := unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}
	var held [2]unix.CapUserData
	if err := unix.Capget(&header, &held[0]); err != nil {
		return os.NewSyscallError("capget", err)
	}
	if held[0].Effective&loading == 0 {
		return f()
	}
	fewer := held
	fewer[0].Effective &^= loading
	if err := unix.Capset(&header, &fewer[0]); err != nil {
		return os.NewSyscallError("capset", err)
	}
	err := f()
	return cmp.Or(os.NewSyscallError("capset", unix.Capset(&header, &held[0])), err)
}
