//go:build !linux

package platform

func (realNamespace) Cookie() uint64 { return 0 }
