package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// capabilities holds a thread's permitted, effective and inheritable sets. An ambient capability
// is always in the first and the last too.
type capabilities [2]unix.CapUserData

func capabilityHeader() *unix.CapUserHeader {
	return &unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}
}

func isRoot() bool {
	user, effective, saved := unix.Getresuid()
	return user == 0 || effective == 0 || saved == 0
}

// dropPrivilege takes every capability from the calling thread, for good. Root also becomes the
// user and group id.
//
// The result cannot trace the reader even if both have one user: Linux demands that a tracer has
// all the capabilities of its target. It can then signal the reader or lower its resource limits,
// which only makes scrapes fail.
func dropPrivilege(id int) error {
	if isRoot() {
		if err := cmp.Or(syscall.Setgroups(nil), syscall.Setresgid(id, id, id), syscall.Setresuid(id, id, id)); err != nil {
			return fmt.Errorf("--netns.all does not serve as root, and becoming user %d needs CAP_SETUID and CAP_SETGID: %w", id, err)
		}
	}
	// With no_new_privs, no exec can give back what the bounding set still allows.
	return errors.Join(
		os.NewSyscallError("capset", unix.Capset(capabilityHeader(), &new(capabilities)[0])),
		os.NewSyscallError("prctl", unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)))
}

// checkUnprivileged looks at one thread, which after an exec is like all the others.
func checkUnprivileged() error {
	var held capabilities
	if err := unix.Capget(capabilityHeader(), &held[0]); err != nil {
		return os.NewSyscallError("capget", err)
	}
	if isRoot() || held != (capabilities{}) {
		return errors.New("the server still has privilege")
	}
	return nil
}
