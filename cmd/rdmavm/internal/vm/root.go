//go:build linux

package vm

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

// addRoot copies the tree of Guest.Root to the guest's /. Links stay links,
// since their targets are paths of the guest.
func (r rootFS) addRoot() error {
	return fs.WalkDir(os.DirFS(r.root), ".", func(name string, entry fs.DirEntry, err error) error {
		path, source := filepath.Join("/", name), filepath.Join(r.root, name)
		switch {
		case err != nil:
			return fmt.Errorf("-root %s: %w", r.root, err)
		case entry.IsDir() && (checkVisible(path) != nil || path == "/var/run"): // The guest has its own.
			return fs.SkipDir
		case entry.IsDir():
			r.Dir(path, 0o755)
		case entry.Type() == fs.ModeSymlink:
			target, err := os.Readlink(source)
			r.Symlink(path, target)
			return err
		case entry.Type().IsRegular():
			r.Copy(path, source)
		}
		return nil
	})
}

// checkForeignLoader checks a dynamically linked program that the host cannot
// run. Only its loader could list its libraries, so they must be in Guest.Root.
func (r rootFS) checkForeignLoader(loader, file string) error {
	if r.root == "" {
		return fmt.Errorf("%s needs shared libraries for %s: link it statically (CGO_ENABLED=0), or name a tree that has them with -root", file, r.arch)
	}
	if _, err := os.Lstat(filepath.Join(r.root, loader)); err != nil {
		return fmt.Errorf("%s needs %s, which -root lacks: %w", file, loader, err)
	}
	return nil
}
