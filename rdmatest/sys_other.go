//go:build !linux

package rdmatest

import (
	"errors"
	"os"
)

type namespaceLock struct{}

func openNamespaceLock() namespaceLock        { return namespaceLock{} }
func (namespaceLock) do(f func() error) error { return f() }
func (namespaceLock) close()                  {}

func newNamespace() (*os.File, error) { return nil, errors.ErrUnsupported }
func raiseFileLimit(int)              {}
