//go:build !linux

package inventory

// Only Linux has sysfs, and Open fails elsewhere.
type dir struct{}

var anywhere = &dir{}

func (*dir) open(string) *dir   { return nil }
func (*dir) close()             {}
func (*dir) text(string) string { return "" }
func (*dir) link(string) string { return "" }
func (*dir) names() []string    { return nil }
