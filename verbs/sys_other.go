//go:build !linux

package verbs

import (
	"errors"
	"net/netip"
	"os"
)

func openNode(string, uint64) (int, error)      { return -1, errors.ErrUnsupported }
func kernelRelease() string                     { return "" }
func closeFD(int)                               {}
func ioctl(int, *ioctlHeader, bool) error       { return errors.ErrUnsupported }
func mmap(int, mmapInfo) ([]byte, error)        { return nil, errors.ErrUnsupported }
func munmap([]byte)                             {}
func pollable(int, string) (*os.File, error)    { return nil, errors.ErrUnsupported }
func joinGroup(netip.Addr, uint32) (int, error) { return -1, errors.ErrUnsupported }
