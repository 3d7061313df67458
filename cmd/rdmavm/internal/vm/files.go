//go:build linux

package vm

import (
	"debug/elf"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// namesProgram reports whether an element of Guest.With is a program. A bare
// name is one, as in a shell. A path is one if it leads to an executable ELF
// file or script.
func namesProgram(name string) bool {
	if !strings.Contains(name, "/") {
		return true
	}
	if info, err := os.Stat(name); err != nil || !info.Mode().IsRegular() || info.Mode()&0o111 == 0 {
		return false
	}
	f, err := os.Open(name)
	if err != nil {
		return false // addFiles reports the error
	}
	defer f.Close()
	start := make([]byte, len(elf.ELFMAG))
	_, _ = f.Read(start) // a file that is too short matches neither
	return string(start) == elf.ELFMAG || string(start[:2]) == "#!"
}

// addFiles copies a file or directory that must exist, and the shared libraries
// that its ELF files need.
func (r rootFS) addFiles(name string) error {
	path, err := filepath.Abs(name)
	if err != nil {
		return err
	}
	if err := checkVisible(path); err != nil {
		return err
	}
	info, err := os.Stat(path)
	if err != nil {
		return err
	}
	if !info.IsDir() && !info.Mode().IsRegular() {
		return fmt.Errorf("%s is neither a regular file nor a directory", path)
	}
	return r.walk(path, nil, func(file string) error {
		r.Copy(file, file)
		if fileArch(file) != r.arch {
			return nil // It is data to this guest, and Copy reports a file that cannot be read.
		}
		return r.addDependencies(file, 0)
	})
}

// addTree copies a file or directory, if it exists.
func (r rootFS) addTree(path string) error {
	return r.walk(path, nil, func(file string) error {
		r.Copy(file, file)
		return nil
	})
}

// walk makes the directories of a tree, and calls addFile for its regular files.
// It follows symbolic links, because their targets would be missing in the
// guest. A link that dangles or loops is copied as a link.
func (r rootFS) walk(path string, parents []fs.FileInfo, addFile func(string) error) error {
	info, err := os.Stat(path)
	if err != nil || slices.ContainsFunc(parents, func(p fs.FileInfo) bool { return os.SameFile(p, info) }) {
		if target, err := os.Readlink(path); err == nil {
			r.Symlink(path, target)
			return nil
		}
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		return err
	}
	if info.Mode().IsRegular() {
		return addFile(path)
	}
	if !info.IsDir() {
		return nil
	}
	r.Dir(path, 0o755)
	entries, err := os.ReadDir(path)
	for _, entry := range entries {
		if err := r.walk(filepath.Join(path, entry.Name()), append(parents, info), addFile); err != nil {
			return err
		}
	}
	return err
}
