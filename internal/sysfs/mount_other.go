//go:build !linux

package sysfs

import "errors"

// Mount fails: only Linux has sysfs.
func Mount() (Root, error) { return Root{}, errors.ErrUnsupported }

// IsSysfs reports false.
func IsSysfs(string) bool { return false }

// NodeInodes returns "", since only Linux has a real sysfs.
func (Root) NodeInodes() string { return "" }
