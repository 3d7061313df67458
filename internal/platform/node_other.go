//go:build !linux

package platform

import "errors"

func (realSystem) HasNode(string, uint32, uint32) (bool, error) { return false, errors.ErrUnsupported }
