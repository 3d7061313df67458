//go:build linux

package vm

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

// An Output is a place where what the program writes is copied to the host.
type Output struct {
	Path  string // absolute
	IsDir bool
}

// dir returns the directory that the output's files go to.
func (o Output) dir() string {
	if o.IsDir {
		return o.Path
	}
	return filepath.Dir(o.Path)
}

// A receiver stores the guest's files, one at a time. Whatever path the guest
// sends, nothing is written outside an Output, even through a symbolic link. A
// file appears whole or not at all.
type receiver struct {
	outputs []Output

	root          *os.Root
	file          *os.File
	name, partial string
}

var errNoFile = errors.New("the guest sent a file without a name")

func (r *receiver) start(path string) error {
	r.discard()
	for _, output := range r.outputs {
		name, err := filepath.Rel(output.dir(), path)
		if err != nil || name == "." || !filepath.IsLocal(name) || !output.IsDir && path != output.Path {
			continue
		}
		if err := r.create(output.dir(), name); err != nil {
			return fmt.Errorf("copying %q from the guest: %w", path, err)
		}
		return nil
	}
	return fmt.Errorf("the guest sent %q, which is outside every -out directory", path)
}

func (r *receiver) create(dir, name string) (err error) {
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return err
	}
	if r.root, err = os.OpenRoot(dir); err != nil {
		return err
	}
	if err := r.root.MkdirAll(filepath.Dir(name), 0o777); err != nil {
		return err
	}
	r.name, r.partial = name, filepath.Join(filepath.Dir(name), ".rdmavm-"+rand.Text())
	r.file, err = r.root.OpenFile(r.partial, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	return err
}

func (r *receiver) write(data []byte) error {
	if r.file == nil {
		return errNoFile
	}
	_, err := r.file.Write(data)
	return err
}

func (r *receiver) finish(perm uint32) error {
	if r.file == nil {
		return errNoFile
	}
	defer r.discard()
	if err := errors.Join(r.file.Chmod(fs.FileMode(perm).Perm()), r.file.Close()); err != nil {
		return err
	}
	return r.root.Rename(r.partial, r.name)
}

// discard forgets the current file, and removes it if it is unfinished.
func (r *receiver) discard() {
	if r.file != nil {
		r.file.Close()
		_ = r.root.Remove(r.partial)
	}
	if r.root != nil {
		r.root.Close()
	}
	r.root, r.file = nil, nil
}
