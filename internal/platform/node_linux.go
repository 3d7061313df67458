package platform

import (
	"errors"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// HasNode does not open the node, so it does not notice a device cgroup that forbids that.
func (realSystem) HasNode(path string, major, minor uint32) (bool, error) {
	info, err := os.Stat(path)
	switch {
	case errors.Is(err, os.ErrNotExist), errors.Is(err, syscall.ENOTDIR):
		return false, nil
	case err != nil:
		return false, err
	}
	stat, ok := info.Sys().(*syscall.Stat_t)
	return ok && info.Mode()&os.ModeCharDevice != 0 && uint64(stat.Rdev) == unix.Mkdev(major, minor), nil //nolint:unconvert // Rdev has 32 bits on MIPS.
}
