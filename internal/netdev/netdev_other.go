//go:build !linux

package netdev

import (
	"errors"

	"github.com/rdmanl/rdmanl/internal/nlsock"
)

// Open fails: only Linux has rtnetlink.
func Open(nlsock.Dialer) (Reader, error) { return nil, errors.ErrUnsupported }
