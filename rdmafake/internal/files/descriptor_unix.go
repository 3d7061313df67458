//go:build unix

package files

import "syscall"

// IsDescriptorOf reports whether fd is a descriptor of the file at path.
func IsDescriptorOf(fd int, path string) (bool, error) {
	var open, named syscall.Stat_t
	if int(int32(fd)) != fd {
		return false, syscall.EBADF
	}
	if err := syscall.Fstat(fd, &open); err != nil {
		return false, err
	}
	return syscall.Stat(path, &named) == nil && open.Dev == named.Dev && open.Ino == named.Ino, nil
}
