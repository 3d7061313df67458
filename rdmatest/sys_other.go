//go:build !linux

package rdmatest

import (
	"errors"
	"os"
)

type namespaceLock struct{}

func openNamespaceLock() namespaceLock           { return namespaceLock{} }
func (namespaceLock) exclusive() (unlock func()) { return func() {} }
func (namespaceLock) shared() (unlock func())    { return func() {} }
func (namespaceLock) close()                     {}

func newNamespace() (*os.File, error) { return nil, errors.ErrUnsupported }
func allowFiles(int)                  {}
