//go:build !linux

package nlsock

import (
	"errors"
	"fmt"
	"runtime"
)

// OpenHost fails: only Linux has RDMA netlink.
func OpenHost(int) (Host, error) {
	return nil, fmt.Errorf("RDMA netlink needs Linux, and this is %s: %w", runtime.GOOS, errors.ErrUnsupported)
}
