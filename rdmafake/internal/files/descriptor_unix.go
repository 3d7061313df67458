//go:build unix

package files

import "syscall"

func idOfDescriptor(fd int) (fileID, error) {
	if int(int32(fd)) != fd {
		return fileID{}, syscall.EBADF
	}
	var s syscall.Stat_t
	err := syscall.Fstat(fd, &s)
	return idOf(&s), err
}

func idOfPath(path string) (fileID, error) {
	var s syscall.Stat_t
	err := syscall.Stat(path, &s)
	return idOf(&s), err
}

func idOf(s *syscall.Stat_t) fileID { return fileID{uint64(s.Dev), s.Ino} } //nolint:unconvert // The type of Dev differs between systems.
