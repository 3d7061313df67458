//go:build linux

// Package cache keeps what is slow to download or build. An entry is a
// directory that is either whole or absent: it is filled under another name,
// holding a lock, and then renamed.
package cache

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"golang.org/x/sys/unix"
)

// A Cache is a directory of entries, shared by any number of processes.
type Cache struct {
	Dir      string
	Progress io.Writer // nil is silent
}

// Open creates and returns the user's cache: $RDMAVM_CACHE, or rdmavm under
// os.UserCacheDir.
func Open(progress io.Writer) (*Cache, error) {
	dir := os.Getenv("RDMAVM_CACHE")
	if dir == "" {
		base, err := os.UserCacheDir()
		if err != nil {
			return nil, fmt.Errorf("%w: set RDMAVM_CACHE to a directory for downloads", err)
		}
		dir = filepath.Join(base, "rdmavm")
	}
	dir, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return nil, fmt.Errorf("%w: set RDMAVM_CACHE to a writable directory", err)
	}
	return &Cache{Dir: dir, Progress: progress}, nil
}

// Logf tells the user of a slow step, or of the reason for one.
func (c *Cache) Logf(format string, args ...any) {
	if c.Progress != nil {
		fmt.Fprintf(c.Progress, "rdmavm: "+format+"\n", args...)
	}
}

// Key returns a short digest of parts, for use in an entry's name.
func Key(parts ...string) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q", parts))
	return fmt.Sprintf("%x", sum[:8])
}

// FileKey returns a Key that changes when the file does.
func FileKey(path string) (string, error) {
	info, err := os.Stat(path)
	if err != nil {
		return "", err
	}
	return Key(path, fmt.Sprint(info.Size(), info.ModTime().UnixNano())), nil
}

// Get returns the directory of the named entry. If there is none, it calls
// fill with an empty directory, which becomes the entry if fill succeeds.
func (c *Cache) Get(name string, fill func(dir string) error) (string, error) {
	return c.Store(name, false, fill)
}

// Store is Get, unless replace is set: it then replaces an existing entry. If fill
// fails, the old entry stays.
func (c *Cache) Store(name string, replace bool, fill func(dir string) error) (string, error) {
	if name == "" || name[0] == '.' || name != filepath.Base(name) {
		return "", fmt.Errorf("bad cache entry name %q", name)
	}
	dir := filepath.Join(c.Dir, name)
	if exists(dir) && !replace {
		return dir, nil // no lock is taken, so a read-only cache works too
	}
	lock, err := c.lock(name)
	if err != nil {
		return "", err
	}
	defer lock.Close()
	if exists(dir) && !replace {
		return dir, nil
	}
	// We hold the lock, so anything under this name is left over from an
	// interrupted run.
	partial := filepath.Join(c.Dir, "."+name+".partial")
	if err := os.RemoveAll(partial); err != nil {
		return "", err
	}
	if err := os.Mkdir(partial, 0o755); err != nil {
		return "", err
	}
	defer os.RemoveAll(partial)
	if err := fill(partial); err != nil {
		return "", err
	}
	if err := c.chownToCacheOwner(partial); err != nil {
		return "", err
	}
	return dir, publish(partial, dir)
}

func publish(partial, dir string) error {
	if !exists(dir) {
		return os.Rename(partial, dir)
	}
	if unix.Renameat2(unix.AT_FDCWD, partial, unix.AT_FDCWD, dir, unix.RENAME_EXCHANGE) == nil {
		return nil
	}
	// Some file systems lack RENAME_EXCHANGE. The entry is then absent for a
	// moment, which is safe: a reader that misses it waits for our lock.
	if err := os.RemoveAll(dir); err != nil {
		return err
	}
	return os.Rename(partial, dir)
}

// lock takes the entry's lock, which is held until the file is closed or this
// process dies.
func (c *Cache) lock(name string) (*os.File, error) {
	f, err := os.OpenFile(filepath.Join(c.Dir, "."+name+".lock"), os.O_RDONLY|os.O_CREATE, 0o644)
	if err != nil {
		return nil, fmt.Errorf("%w: set RDMAVM_CACHE to a writable directory", err)
	}
	err = unix.Flock(int(f.Fd()), unix.LOCK_EX|unix.LOCK_NB)
	if errors.Is(err, unix.EWOULDBLOCK) {
		c.Logf("waiting for another process to prepare %s", name)
	}
	for errors.Is(err, unix.EWOULDBLOCK) || errors.Is(err, unix.EINTR) {
		err = unix.Flock(int(f.Fd()), unix.LOCK_EX)
	}
	if err != nil {
		f.Close()
		return nil, fmt.Errorf("locking %s: %w", f.Name(), err)
	}
	return f, nil
}

// chownToCacheOwner gives an entry that root has filled to the owner of the
// cache, who could not otherwise replace or delete it.
func (c *Cache) chownToCacheOwner(dir string) error {
	var owner syscall.Stat_t
	if err := syscall.Stat(c.Dir, &owner); err != nil {
		return err
	}
	if os.Geteuid() != 0 || owner.Uid == 0 {
		return nil
	}
	return filepath.WalkDir(dir, func(path string, _ fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		return os.Lchown(path, int(owner.Uid), int(owner.Gid))
	})
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
