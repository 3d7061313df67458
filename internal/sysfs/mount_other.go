//go:build !linux

package sysfs

import "errors"

// Mount fails: only Linux has sysfs.
func Mount() (Root, error) { return Root{}, errors.ErrUnsupported }

// IsSysfs reports false.
func IsSysfs(string) bool { return false }
