//go:build !linux

package rdmatest

import (
	"errors"
	"os"
	"syscall"
)

type namespace struct{ file *os.File }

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

func (namespace) fd() int { return 0 }

func showOnlyNodes([]string) error            { return errors.ErrUnsupported }
func isV6Only(string) bool                    { return false }
func holdsNamespace(uint64) bool              { return false }
func inProcessGroup(int) *syscall.SysProcAttr { return nil }
func programMark() string                     { return "" }
func killProcessGroup(int) error              { return errors.ErrUnsupported }
func guard(order, *os.File) func()            { return func() {} }

func onHostOfPair() bool { return false }
