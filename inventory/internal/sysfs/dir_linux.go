package sysfs

import (
	"strings"

	"golang.org/x/sys/unix"
)

// A Dir is an open sysfs directory. It stays with its device through renames,
// and reads an attribute in three system calls where os.ReadFile takes eight.
// Its methods report failure as absence: sysfs has many errnos for that.
type Dir struct{ fd int }

// Anywhere resolves paths as the process does.
var Anywhere = &Dir{unix.AT_FDCWD}

// attributeSize exceeds every attribute that this package reads.
const attributeSize = 512

func uninterrupted(call func() (int, error)) (int, bool) {
	for {
		if n, err := call(); err != unix.EINTR { //nolint:errorlint // a bare errno
			return n, err == nil
		}
	}
}

func (d *Dir) openat(path string, flags int) (int, bool) {
	return uninterrupted(func() (int, error) { return unix.Openat(d.fd, path, unix.O_RDONLY|unix.O_CLOEXEC|flags, 0) })
}

// Open returns a subdirectory, or nil.
func (d *Dir) Open(path string) *Dir {
	fd, ok := d.openat(path, unix.O_DIRECTORY)
	if !ok {
		return nil
	}
	return &Dir{fd}
}

func (d *Dir) Close() { _ = unix.Close(d.fd) }

// Text returns an attribute without its newline, or "".
func (d *Dir) Text(path string) string {
	fd, ok := d.openat(path, 0)
	if !ok {
		return ""
	}
	defer unix.Close(fd)
	var buf [attributeSize]byte
	n, ok := uninterrupted(func() (int, error) { return unix.Read(fd, buf[:]) })
	if !ok {
		return ""
	}
	return strings.TrimSuffix(string(buf[:n]), "\n")
}

// Link returns the target of a symbolic link, or "".
func (d *Dir) Link(path string) string {
	var buf [attributeSize]byte
	n, ok := uninterrupted(func() (int, error) { return unix.Readlinkat(d.fd, path, buf[:]) })
	if !ok {
		return ""
	}
	return string(buf[:n])
}

// Names lists the directory, in no order. It works once.
func (d *Dir) Names() []string {
	var names []string
	var buf [4096]byte
	for {
		n, ok := uninterrupted(func() (int, error) { return unix.ReadDirent(d.fd, buf[:]) })
		if !ok || n == 0 {
			return names
		}
		_, _, names = unix.ParseDirent(buf[:n], -1, names)
	}
}
