package sysfs

import (
	"os"

	"golang.org/x/sys/unix"
)

// Mount returns the sysfs of the calling thread's network namespace, read-only. It is
// attached nowhere, and does not keep the namespace alive. It needs CAP_SYS_ADMIN.
func Mount() (Root, error) {
	config, err := unix.Fsopen("sysfs", unix.FSOPEN_CLOEXEC)
	if err != nil {
		return Root{}, os.NewSyscallError("fsopen", err)
	}
	defer unix.Close(config)
	if err := unix.FsconfigCreate(config); err != nil {
		return Root{}, os.NewSyscallError("fsconfig", err)
	}
	fd, err := unix.Fsmount(config, unix.FSMOUNT_CLOEXEC, unix.MOUNT_ATTR_RDONLY|unix.MOUNT_ATTR_NOSUID|unix.MOUNT_ATTR_NODEV|unix.MOUNT_ATTR_NOEXEC)
	if err != nil {
		return Root{}, os.NewSyscallError("fsmount", err)
	}
	return Root{path: "/sys", mount: os.NewFile(uintptr(fd), "sysfs")}, nil
}

// IsSysfs reports whether path is on a real sysfs, and not in a copy of one.
func IsSysfs(path string) bool {
	var info unix.Statfs_t
	return unix.Statfs(path, &info) == nil && info.Type == unix.SYSFS_MAGIC
}
