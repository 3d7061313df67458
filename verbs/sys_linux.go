package verbs

import (
	"fmt"
	"net/netip"
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

const rdmaVerbsIoctl = 0xc0181b01 // RDMA_VERBS_IOCTL

// openNode opens a device node, which must have the device number dev.
func openNode(path string, dev uint64) (int, error) {
	fd, err := unix.Open(path, unix.O_RDWR|unix.O_CLOEXEC, 0)
	if err != nil {
		return -1, &os.PathError{Op: "open", Path: path, Err: err}
	}
	var stat unix.Stat_t
	if err := unix.Fstat(fd, &stat); err != nil || uint64(stat.Rdev) != dev { //nolint:unconvert // Rdev has 32 bits on MIPS
		closeFD(fd)
		return -1, fmt.Errorf("%s is not this device's node: %w", path, os.ErrNotExist)
	}
	return fd, nil
}

// kernelRelease returns what uname -r prints.
func kernelRelease() string {
	var name unix.Utsname
	_ = unix.Uname(&name) // fails only for a bad pointer
	return unix.ByteSliceToString(name.Release[:])
}

func closeFD(fd int) { _ = unix.Close(fd) }

// ioctl makes the system call. A non-blocking one bypasses Go's scheduler, which
// would otherwise wake threads that compete with rxe's worker for the CPUs.
func ioctl(fd int, header *ioctlHeader, nonBlocking bool) error {
	var errno unix.Errno
	if nonBlocking {
		_, _, errno = unix.RawSyscall(unix.SYS_IOCTL, uintptr(fd), rdmaVerbsIoctl, uintptr(unsafe.Pointer(header)))
	} else {
		_, _, errno = unix.Syscall(unix.SYS_IOCTL, uintptr(fd), rdmaVerbsIoctl, uintptr(unsafe.Pointer(header)))
	}
	if errno != 0 {
		return errno
	}
	return nil
}

func mmap(fd int, info mmapInfo) ([]byte, error) {
	return unix.Mmap(fd, int64(info.offset), int(info.size), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
}

func munmap(mem []byte) { _ = unix.Munmap(mem) }

// pollable hands an event descriptor to Go's poller.
func pollable(fd int, name string) (*os.File, error) {
	if err := unix.SetNonblock(fd, true); err != nil {
		closeFD(fd)
		return nil, err
	}
	return os.NewFile(uintptr(fd), name), nil
}

// joinGroup returns a socket that keeps a netdev in an IP multicast group.
func joinGroup(group netip.Addr, netdev uint32) (int, error) {
	family := unix.AF_INET6
	if group.Is4() {
		family = unix.AF_INET
	}
	fd, err := unix.Socket(family, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return -1, err
	}
	if group.Is4() {
		err = unix.SetsockoptIPMreqn(fd, unix.IPPROTO_IP, unix.IP_ADD_MEMBERSHIP, &unix.IPMreqn{Multiaddr: group.As4(), Ifindex: int32(netdev)})
	} else {
		err = unix.SetsockoptIPv6Mreq(fd, unix.IPPROTO_IPV6, unix.IPV6_JOIN_GROUP, &unix.IPv6Mreq{Multiaddr: group.As16(), Interface: netdev})
	}
	if err != nil {
		closeFD(fd)
		return -1, err
	}
	return fd, nil
}
