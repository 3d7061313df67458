//go:build !linux

package nlsock

import (
	"errors"
	"fmt"
	"runtime"
)

// NewDialer fails: only Linux has RDMA netlink.
func NewDialer(int) (Dialer, error) {
	return nil, fmt.Errorf("RDMA netlink needs Linux, and this is %s: %w", runtime.GOOS, errors.ErrUnsupported)
}

// ListenTo fails: only Linux has netlink.
func ListenTo(Dialer, Broadcast) (Listener, error) { return nil, errors.ErrUnsupported }
