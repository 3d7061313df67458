//go:build linux

package agent

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"time"
	"unsafe"
)

func mountAll() error {
	for _, m := range []struct {
		kind, dir, options string
		optional           bool
	}{
		{kind: "proc", dir: "/proc"},
		{kind: "sysfs", dir: "/sys"},
		{kind: "devtmpfs", dir: "/dev"},
		{kind: "devpts", dir: "/dev/pts", options: "ptmxmode=0666", optional: true},
		{kind: "tmpfs", dir: "/dev/shm", optional: true},
		{kind: "cgroup2", dir: "/sys/fs/cgroup", optional: true},
	} {
		err := os.MkdirAll(m.dir, 0o755)
		if err == nil {
			err = syscall.Mount(m.kind, m.dir, m.kind, 0, m.options)
		}
		if err != nil && !m.optional {
			return fmt.Errorf("mounting %s: %w", m.dir, err)
		}
	}
	return errors.Join(
		os.Symlink("/proc/self/fd", "/dev/fd"),
		os.Symlink("fd/0", "/dev/stdin"),
		os.Symlink("fd/1", "/dev/stdout"),
		os.Symlink("fd/2", "/dev/stderr"),
	)
}

func loadModules(files []string) error {
	for _, file := range files {
		image, err := os.ReadFile(file)
		if err != nil {
			return err
		}
		var noParameters byte
		_, _, errno := syscall.Syscall(syscall.SYS_INIT_MODULE,
			uintptr(unsafe.Pointer(unsafe.SliceData(image))), uintptr(len(image)), uintptr(unsafe.Pointer(&noParameters)))
		if errno != 0 && errno != syscall.EEXIST {
			return fmt.Errorf("loading %s: %w", filepath.Base(file), errno)
		}
	}
	return nil
}

func bringUpLoopback() error {
	fd, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_DGRAM|syscall.SOCK_CLOEXEC, 0)
	if err == nil {
		defer syscall.Close(fd)
		request := struct {
			name  [syscall.IFNAMSIZ]byte
			flags uint16
			_     [22]byte
		}{name: [syscall.IFNAMSIZ]byte{'l', 'o'}, flags: syscall.IFF_UP}
		err = ioctl(uintptr(fd), syscall.SIOCSIFFLAGS, unsafe.Pointer(&request))
	}
	if err != nil {
		return fmt.Errorf("bringing lo up: %w", err)
	}
	return nil
}

// raiseLimits lets a program open many devices and register much memory.
func raiseLimits() {
	const rlimitMemlock = 8
	_ = syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Cur: 1 << 16, Max: 1 << 20})
	_ = syscall.Setrlimit(rlimitMemlock, &syscall.Rlimit{Cur: ^uint64(0), Max: ^uint64(0)})
}

func openPort(virtio bool) (*os.File, error) {
	if !virtio {
		return openSerial("/dev/ttyS1")
	}
	// The port appears some time after its driver has loaded.
	for deadline := time.Now().Add(30 * time.Second); time.Now().Before(deadline); time.Sleep(5 * time.Millisecond) {
		if ports, _ := filepath.Glob("/dev/vport*p1"); len(ports) > 0 {
			if port, err := os.OpenFile(ports[0], os.O_RDWR, 0); err == nil {
				return port, nil
			}
		}
	}
	return nil, errors.New("no virtio port appeared")
}

// openSerial opens a serial port so that it passes every byte unchanged.
func openSerial(name string) (*os.File, error) {
	port, err := os.OpenFile(name, os.O_RDWR|syscall.O_NOCTTY, 0)
	if err != nil {
		return nil, err
	}
	raw := syscall.Termios{Cflag: syscall.B115200 | syscall.CS8 | syscall.CREAD | syscall.CLOCAL}
	raw.Cc[syscall.VMIN] = 1
	return port, ioctl(port.Fd(), syscall.TCSETS, unsafe.Pointer(&raw))
}

func ioctl(fd, request uintptr, argument unsafe.Pointer) error {
	if _, _, errno := syscall.Syscall(syscall.SYS_IOCTL, fd, request, uintptr(argument)); errno != 0 {
		return errno
	}
	return nil
}
