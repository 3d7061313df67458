//go:build linux

package agent

import (
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
)

// statOutputs lists the regular files at or under paths.
func statOutputs(paths []string) map[string]fs.FileInfo {
	files := map[string]fs.FileInfo{}
	for _, root := range paths {
		// An output that was never written is no error.
		_ = filepath.Walk(root, func(path string, info fs.FileInfo, err error) error {
			if err == nil && info.Mode().IsRegular() {
				files[path] = info
			}
			return nil
		})
	}
	return files
}

// sendChanged sends only what the program wrote, so that guests which share an
// output directory do not undo each other's work. Files from the initramfs
// date from 1970, so any write changes the modification time.
func sendChanged(link *Link, paths []string, before map[string]fs.FileInfo) error {
	after := statOutputs(paths)
	for _, path := range slices.Sorted(maps.Keys(after)) {
		now := after[path]
		if old, ok := before[path]; ok && os.SameFile(old, now) && old.ModTime().Equal(now.ModTime()) {
			continue
		}
		if err := sendFile(link, path, now.Mode().Perm()); err != nil {
			return err
		}
	}
	return nil
}

func sendFile(link *Link, path string, perm fs.FileMode) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	if err := link.Send(FileStart, []byte(path)); err != nil {
		return err
	}
	if err := link.SendAll(FileData, f); err != nil {
		return err
	}
	return link.SendNumber(FileEnd, uint32(perm))
}
