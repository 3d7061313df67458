package machine

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// The longest texts, in bytes, that the kernel can give.
const (
	maxName       = 63   // of a device, and ample for other names
	maxNetdevName = 15   // IFNAMSIZ, less the NUL
	maxFileName   = 255  // NAME_MAX
	maxAttribute  = 4095 // a page of sysfs, less the newline
)

// A checker keeps the first error that it finds in a description.
type checker struct{ err error }

// require records an error about the field at path, unless ok is true.
func (c *checker) require(ok bool, path, format string, args ...any) {
	if !ok && c.err == nil {
		c.err = fmt.Errorf("%s: %s", path, fmt.Sprintf(format, args...))
	}
}

// text checks a C string. U+FFFD counts as one byte, because JSON puts it in place of each
// byte that is not UTF-8.
func (c *checker) text(path, text string, most int) {
	c.require(!strings.Contains(text, "\x00"), path, "%q has a NUL", text)
	c.require(len(strings.ReplaceAll(text, "\uFFFD", "?")) <= most, path, "%q has more than %d bytes", text, most)
}

func (c *checker) name(path, name string, most int) {
	c.require(name != "", path, "the name is empty")
	c.text(path, name, most)
}

// IsFileName reports whether a name can be that of a file.
func IsFileName(name string) bool {
	return name != "" && name != "." && name != ".." && len(name) <= maxFileName && !strings.ContainsAny(name, "/\x00")
}

func (c *checker) fileName(path, name string) {
	c.require(IsFileName(name), path, "%q cannot name a file in sysfs", name)
}

// netdevName follows dev_valid_name.
func (c *checker) netdevName(path, name string) {
	c.name(path, name, maxNetdevName)
	c.require(IsFileName(name) && !strings.ContainsAny(name, ": \t\n\v\f\r"), path, "%q cannot name a netdev", name)
}

// counters checks the names of counters, which are also those of files.
func (c *checker) counters(path string, counters map[string]uint64) {
	for _, name := range slices.Sorted(maps.Keys(counters)) {
		c.require(IsFileName(name) && name != "lifespan", fmt.Sprintf("%s[%q]", path, name), "sysfs cannot have a counter of that name")
	}
}
