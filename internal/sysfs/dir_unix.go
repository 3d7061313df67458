//go:build linux || darwin || freebsd || netbsd || openbsd

// Only Linux has sysfs. On the other systems this file reads the tree that package
// rdmafake writes.

package sysfs

import (
	"sync"

	"golang.org/x/sys/unix"
)

const atCWD = unix.AT_FDCWD

// bufferSize is what sysfs allows an attribute where pages have 4 KiB.
const bufferSize = 4096

// On the stack, a buffer would be cleared for each file, and each reading goroutine's stack would have to grow.
var buffers = sync.Pool{New: func() any { return new([bufferSize]byte) }}

func retryEINTR(call func() (int, error)) (int, error) {
	for {
		if n, err := call(); err != unix.EINTR { //nolint:errorlint // a bare errno
			return n, err
		}
	}
}

func openAt(dirFD int, path string, flags int) (int, error) {
	return retryEINTR(func() (int, error) { return unix.Openat(dirFD, path, unix.O_RDONLY|unix.O_CLOEXEC|flags, 0) })
}

func openDirAt(dirFD int, path string) (int, error) { return openAt(dirFD, path, unix.O_DIRECTORY) }

// closeFD ignores the error, since nothing was written.
func closeFD(fd int) { _ = unix.Close(fd) }

func statAt(dirFD int, path string) error {
	_, err := retryEINTR(func() (int, error) { return 0, unix.Fstatat(dirFD, path, new(unix.Stat_t), 0) })
	return err
}

// readFileAt reads once: sysfs gives a whole attribute to the first read.
func readFileAt(dirFD int, path string) (string, error) {
	fd, err := openAt(dirFD, path, 0)
	if err != nil {
		return "", err
	}
	defer closeFD(fd)
	buf := buffers.Get().(*[bufferSize]byte)
	defer buffers.Put(buf)
	n, err := retryEINTR(func() (int, error) { return unix.Read(fd, buf[:]) })
	if err != nil {
		return "", err
	}
	return string(buf[:n]), nil
}

func readLinkAt(dirFD int, path string) (string, error) {
	buf := buffers.Get().(*[bufferSize]byte)
	defer buffers.Put(buf)
	n, err := retryEINTR(func() (int, error) { return unix.Readlinkat(dirFD, path, buf[:]) })
	if err != nil {
		return "", err
	}
	return string(buf[:n]), nil
}

func readNames(fd int) ([]string, error) {
	var names []string
	buf := buffers.Get().(*[bufferSize]byte)
	defer buffers.Put(buf)
	for {
		n, err := retryEINTR(func() (int, error) { return unix.ReadDirent(fd, buf[:]) })
		if err != nil || n == 0 {
			return names, err
		}
		_, _, names = unix.ParseDirent(buf[:n], -1, names)
	}
}
