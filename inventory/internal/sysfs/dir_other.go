//go:build !linux

package sysfs

// Only Linux has sysfs, and Open fails elsewhere.
type Dir struct{}

var Anywhere = &Dir{}

func (*Dir) Open(string) *Dir   { return nil }
func (*Dir) Close()             {}
func (*Dir) Text(string) string { return "" }
func (*Dir) Link(string) string { return "" }
func (*Dir) Names() []string    { return nil }
