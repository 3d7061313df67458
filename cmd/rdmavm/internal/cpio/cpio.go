// Package cpio writes the "newc" archives that Linux unpacks as an initramfs.
package cpio

import (
	"bufio"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"path"
	"strings"
)

const (
	typeDir     = 0o040000
	typeFile    = 0o100000
	typeSymlink = 0o120000
)

// A Writer writes an archive whose members belong to root. Names are absolute
// paths. Missing parents are added. If a name is added twice, the first is
// kept. After an error the Writer does nothing, and Close returns that error.
type Writer struct {
	out   *bufio.Writer
	types map[string]uint32
	err   error
}

// NewWriter returns a Writer that writes to w.
func NewWriter(w io.Writer) *Writer {
	return &Writer{out: bufio.NewWriterSize(w, 1<<16), types: map[string]uint32{"/": typeDir}}
}

// Dir adds a directory with the given Unix permission bits.
func (w *Writer) Dir(name string, perm uint32) {
	w.add(name, typeDir, perm, 0, strings.NewReader(""))
}

// File adds a regular file.
func (w *Writer) File(name string, perm uint32, content string) {
	w.add(name, typeFile, perm, int64(len(content)), strings.NewReader(content))
}

// Symlink adds a symbolic link.
func (w *Writer) Symlink(name, target string) {
	w.add(name, typeSymlink, 0o777, int64(len(target)), strings.NewReader(target))
}

// Copy adds the host's regular file source, following links. Every user may
// read the copy, and run it if anyone may run the original.
func (w *Writer) Copy(name, source string) {
	info, err := os.Stat(source)
	if err == nil && !info.Mode().IsRegular() {
		err = &fs.PathError{Op: "copy", Path: source, Err: fs.ErrInvalid}
	}
	if err != nil {
		w.fail(err)
		return
	}
	f, err := os.Open(source)
	if err != nil {
		w.fail(err)
		return
	}
	defer f.Close()
	perm := uint32(0o644)
	if info.Mode()&0o111 != 0 {
		perm = 0o755
	}
	w.add(name, typeFile, perm, info.Size(), f)
}

// Close ends the archive.
func (w *Writer) Close() error {
	w.member("TRAILER!!!", 0, 0, strings.NewReader(""))
	w.fail(w.out.Flush())
	return w.err
}

func (w *Writer) fail(err error) {
	if w.err == nil {
		w.err = err
	}
}

func (w *Writer) add(name string, kind, perm uint32, size int64, content io.Reader) {
	name = path.Clean(name)
	if !path.IsAbs(name) || strings.ContainsRune(name, 0) {
		w.fail(fmt.Errorf("cpio: bad name %q", name))
		return
	}
	if had, ok := w.types[name]; ok {
		if (had == typeDir) != (kind == typeDir) {
			w.fail(fmt.Errorf("cpio: %s is both a file and a directory", name))
		}
		return
	}
	if size > math.MaxUint32 {
		w.fail(fmt.Errorf("cpio: %s is larger than 4 GiB", name))
	}
	w.Dir(path.Dir(name), 0o755)
	w.types[name] = kind
	w.member(name[1:], kind|perm, size, content)
}

func (w *Writer) member(name string, mode uint32, size int64, content io.Reader) {
	if w.err != nil {
		return
	}
	// inode, mode, uid, gid, links, mtime, size, 4 device numbers, name size, checksum
	header := fmt.Sprintf("070701%08x%08x%016x%08x%08x%08x%032x%08x%08x%s\x00",
		len(w.types), mode, 0, 1, 0, size, 0, len(name)+1, 0, name)
	_, err := w.out.WriteString(header + padding(int64(len(header))))
	if err == nil {
		_, err = io.CopyN(w.out, content, size)
	}
	if err == nil {
		_, err = w.out.WriteString(padding(size))
	}
	if err != nil {
		w.fail(fmt.Errorf("cpio: adding /%s: %w", name, err))
	}
}

func padding(size int64) string { return "\x00\x00\x00"[:-size&3] }
