//go:build !linux

package rdmatest

import (
	"errors"
	"os"
)

type namespace struct{}

func openNamespace() namespace                { return namespace{} }
func (namespace) locked(f func() error) error { return f() }
func (namespace) enter(f func() error) error  { return f() }
func (namespace) id() uint64                  { return 0 }
func (namespace) close()                      {}

func onDisposableThread(f func())           { go f() }
func enterHost(*os.File) error              { return errors.ErrUnsupported }
func killAndReap(int, func(int) bool) error { return errors.ErrUnsupported }

func newNamespace() (*os.File, error) { return nil, errors.ErrUnsupported }
func raiseFileLimit(int)              {}
