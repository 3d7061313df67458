// Package files keeps a directory in step with a fake host: its sysfs, its procfs, and
// a file for each of its network namespaces.
package files

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strconv"

	"github.com/rdmanl/rdmanl/rdmafake/internal/machine"
)

// A Tree is a temporary directory that shows a Machine.
type Tree struct {
	root       string
	written    listing
	sections   map[section]listing
	netNSFiles map[fileID]*machine.NetNS
	// These two are from the last plan of the bus.
	bus            bus
	singleNUMANode bool
}

// A listing holds entries by their absolute paths. Their directories are implied.
type listing map[string]entry

// An entry is a file with its content, a symbolic link with its target, or a directory
// that must exist even if it is empty.
type entry struct {
	mode fs.FileMode
	text string
}

// file adds a file of one line.
func (l listing) file(name, line string) { l[name] = entry{text: line + "\n"} }

// optional is file, but an empty line stands for no file.
func (l listing) optional(name, line string) {
	if line != "" {
		l.file(name, line)
	}
}

func (l listing) link(name, target string) { l[name] = entry{fs.ModeSymlink, target} }
func (l listing) dir(name string)          { l[name] = entry{mode: fs.ModeDir} }

// New returns an empty Tree.
func New() (*Tree, error) {
	root, err := os.MkdirTemp("", "rdmafake")
	if err != nil {
		return nil, err
	}
	if root, err = filepath.Abs(root); err != nil {
		return nil, err
	}
	return &Tree{root: root, written: listing{}, sections: make(map[section]listing), netNSFiles: make(map[fileID]*machine.NetNS)}, nil
}

// Close deletes the Tree.
func (t *Tree) Close() error { return os.RemoveAll(t.root) }

func (t *Tree) netNSDir(ns *machine.NetNS) string { return t.root + "/netns/" + strconv.Itoa(ns.ID) }

// NetNSFile returns the file that stands for a namespace.
func (t *Tree) NetNSFile(ns *machine.NetNS) string { return t.netNSDir(ns) + "/net" }

// write replaces an entry in one step, so that no reader sees it empty.
func (t *Tree) write(name string, e entry) error {
	old, replaces := t.written[name]
	if replaces && old == e {
		return nil
	}
	createAt := name
	if replaces {
		createAt = t.root + "/new"
	}
	err := create(createAt, e)
	if errors.Is(err, fs.ErrNotExist) {
		if err = os.MkdirAll(path.Dir(createAt), 0o755); err == nil {
			err = create(createAt, e)
		}
	}
	if err == nil && replaces {
		err = os.Rename(createAt, name)
	}
	if err == nil {
		t.written[name] = e
	}
	return err
}

// create fails if a file exists, as when two names differ only in case and the file
// system ignores that.
func create(name string, e entry) error {
	switch e.mode {
	case fs.ModeDir:
		return os.MkdirAll(name, 0o755)
	case fs.ModeSymlink:
		return os.Symlink(e.text, name)
	}
	f, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	if err != nil {
		return err
	}
	_, err = f.WriteString(e.text)
	return errors.Join(err, f.Close())
}

// remove deletes an entry, and the directories that it leaves empty and unwanted.
func (t *Tree) remove(name string, want listing) error {
	dir := name
	if t.written[name].mode != fs.ModeDir {
		if err := os.Remove(name); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		dir = path.Dir(name)
	}
	delete(t.written, name)
	for want[dir].mode != fs.ModeDir && t.written[dir].mode != fs.ModeDir && dir != t.root && os.Remove(dir) == nil {
		dir = path.Dir(dir)
	}
	return nil
}
