package main

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"debug/elf"
	"errors"
	"io/fs"
	"maps"
	"path"
	"slices"
	"time"
)

// A tree holds the contents of files, by paths that are relative and have slashes.
type tree map[string][]byte

// readTree reads every file of a file system.
func readTree(files fs.FS) (tree, error) {
	t := tree{}
	return t, fs.WalkDir(files, ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			t[name], err = fs.ReadFile(files, name)
		}
		return err
	})
}

// under returns the same files inside a folder.
func (t tree) under(folder string) tree {
	moved := tree{}
	for name, data := range t {
		moved[path.Join(folder, name)] = data
	}
	return moved
}

// tar returns an archive that depends on nothing but the tree and the time. Its
// members belong to root, and the ELF files among them are executable.
func (t tree) tar(when time.Time) ([]byte, error) {
	headers := map[string]*tar.Header{}
	for name, data := range t {
		headers[name] = &tar.Header{Typeflag: tar.TypeReg, Name: name, Mode: 0o644, Size: int64(len(data)), ModTime: when}
		if bytes.HasPrefix(data, []byte(elf.ELFMAG)) {
			headers[name].Mode = 0o755
		}
		for dir := path.Dir(name); dir != "."; dir = path.Dir(dir) {
			headers[dir] = &tar.Header{Typeflag: tar.TypeDir, Name: dir + "/", Mode: 0o755, ModTime: when}
		}
	}
	var archive bytes.Buffer
	w := tar.NewWriter(&archive)
	for _, name := range slices.Sorted(maps.Keys(headers)) {
		if err := w.WriteHeader(headers[name]); err != nil {
			return nil, err
		}
		if _, err := w.Write(t[name]); err != nil {
			return nil, err
		}
	}
	err := w.Close()
	return archive.Bytes(), err
}

func (t tree) tarGzip(when time.Time) ([]byte, error) {
	archive, err := t.tar(when)
	if err != nil {
		return nil, err
	}
	var compressed bytes.Buffer
	w := gzip.NewWriter(&compressed)
	_, err = w.Write(archive)
	err = errors.Join(err, w.Close())
	return compressed.Bytes(), err
}
