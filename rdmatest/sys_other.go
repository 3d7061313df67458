//go:build !linux

package rdmatest

import (
	"errors"
	"os"
)

func newNamespace() (*os.File, error) { return nil, errors.ErrUnsupported }
func allowFiles(int)                  {}
