//go:build !(linux || darwin || freebsd || netbsd || openbsd)

package sysfs

import "errors"

// These systems have neither sysfs nor all the calls of dir_unix.go.

const atCWD = -1

func openDirAt(int, string) (int, error)     { return 0, errors.ErrUnsupported }
func closeFD(int)                            {}
func statAt(int, string) error               { return errors.ErrUnsupported }
func readFileAt(int, string) (string, error) { return "", errors.ErrUnsupported }
func readLinkAt(int, string) (string, error) { return "", errors.ErrUnsupported }
func readNames(int) ([]string, error)        { return nil, errors.ErrUnsupported }
