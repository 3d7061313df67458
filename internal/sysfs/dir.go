package sysfs

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strconv"
	"strings"
	"syscall"
)

// A dir is an open directory. It stays with its device through renames, and
// reads an attribute in three system calls where os.ReadFile takes eight.
type dir struct {
	fd   int
	path string // for errors; empty or ending in a slash
}

// cwd resolves paths as the process does.
var cwd = &dir{fd: atCWD}

// A pathError quotes its path, because the name of a device can hold any bytes.
type pathError struct{ *fs.PathError }

func (e pathError) Error() string { return fmt.Sprintf("%s %q: %v", e.Op, e.Path, e.Err) }
func (e pathError) Unwrap() error { return e.PathError }

// failure returns err with its path, or nil if err says that there is no value.
// That is so for a path that does not exist, and for the errors listed in the
// argument none.
func (d *dir) failure(op, path string, err error, none ...error) error {
	if err == nil || errors.Is(err, syscall.ENOENT) || errors.Is(err, syscall.ENOTDIR) || slices.Contains(none, err) {
		return nil
	}
	return pathError{&fs.PathError{Op: op, Path: d.path + path, Err: err}}
}

// malformed is the error for an attribute whose text is not what the kernel writes.
func (d *dir) malformed(path, text string) error {
	return d.failure("parse", path, fmt.Errorf("unexpected content %q", text))
}

// exists reports whether a path exists, without opening a descriptor.
func (d *dir) exists(path string) (bool, error) {
	err := statAt(d.fd, path)
	return err == nil, d.failure("stat", path, err)
}

// open returns a subdirectory, or nil if there is none.
func (d *dir) open(path string) (*dir, error) {
	fd, err := openDirAt(d.fd, path)
	if err != nil {
		return nil, d.failure("open", path, err)
	}
	return &dir{fd, d.path + path + "/"}, nil
}

func (d *dir) close() { closeFD(d.fd) }

// text returns an attribute without its newline, or "" if there is none. The
// attribute's show function says that with one of the errors in none.
func (d *dir) text(path string, none ...error) (string, error) {
	text, err := readFileAt(d.fd, path)
	return strings.TrimSuffix(text, "\n"), d.failure("read", path, err, none...)
}

// number is text for a decimal attribute of the given size in bits.
func (d *dir) number(path string, bits int, none ...error) (n uint64, found bool, _ error) {
	text, err := d.text(path, none...)
	if text == "" {
		return 0, false, err
	}
	if n, err = strconv.ParseUint(text, 10, bits); err != nil {
		return 0, false, d.malformed(path, text)
	}
	return n, true, nil
}

// link returns a symbolic link's target, or "" if there is no link.
func (d *dir) link(path string) (string, error) {
	target, err := readLinkAt(d.fd, path)
	return target, d.failure("readlink", path, err)
}

// linkName returns the last element of a symbolic link's target, or "" if there
// is no link.
func (d *dir) linkName(path string) (string, error) {
	target, err := d.link(path)
	return target[strings.LastIndexByte(target, '/')+1:], err
}

// list returns the sorted names in a subdirectory.
func (d *dir) list(path string) ([]string, error) {
	sub, err := d.open(path)
	if sub == nil {
		return nil, err
	}
	defer sub.close()
	return sub.names()
}

// names returns the sorted names in d. It works only once.
func (d *dir) names() ([]string, error) {
	names, err := readNames(d.fd)
	slices.Sort(names)
	return names, d.failure("list", "", err)
}
