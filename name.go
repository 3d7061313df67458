package rdmanl

import (
	"errors"
	"strconv"
	"strings"
	"unicode"
)

// The longest names, in bytes, that the kernel keeps whole. It takes longer
// ones too, and silently cuts them short.
const (
	maxDevName     = 63
	maxShortName   = 15 // netdevs, link types and sub-devices
	maxChardevType = 31
)

// A nameRule says which names the kernel reads as they are written.
type nameRule struct {
	field     string
	max       int
	forbidden string
	// inSysfs names become directories.
	inSysfs bool
}

var (
	renameRule = nameRule{field: "DevName", max: maxDevName, forbidden: "/", inSysfs: true}
	// When it makes a device, the kernel takes % as a printf verb.
	linkNameRule   = nameRule{field: "DevName", max: maxDevName, forbidden: "/%", inSysfs: true}
	subDevNameRule = nameRule{field: "DevName", max: maxShortName, forbidden: "/%", inSysfs: true}

	linkTypeRule    = nameRule{field: "LinkType", max: maxShortName}
	netdevRule      = nameRule{field: "NdevName", max: maxShortName}
	chardevTypeRule = nameRule{field: "ChardevType", max: maxChardevType}
)

// addName appends a name to the request, or refuses the request.
func (r *request) addName(typ attr, rule nameRule, name string) error {
	switch bad := strings.IndexAny(name, "\x00"+rule.forbidden); {
	case name == "":
		return r.refuse("%s is empty", rule.field)
	case len(name) > rule.max:
		return r.refuse("%s has %d bytes (the kernel keeps at most %d)", rule.field, len(name), rule.max)
	case bad >= 0:
		return r.refuse("%s %q contains %q, which the kernel would misread", rule.field, name, name[bad])
	case rule.inSysfs && (name == "." || name == ".."):
		return r.refuse("%s %q cannot name a directory in sysfs", rule.field, name)
	}
	r.attrs = r.attrs.string(typ, name)
	return nil
}

// printable returns a name as it is if that is safe in a line of text, and
// quoted otherwise.
func printable(name string) string {
	unsafe := func(r rune) bool { return r == ' ' || r == unicode.ReplacementChar || !unicode.IsPrint(r) }
	if name == "" || strings.ContainsFunc(name, unsafe) {
		return strconv.Quote(name)
	}
	return name
}

// retryTornName repeats a read that met a name with no terminator. The kernel measures
// a name and then copies it without a lock, so a rename in between can tear it.
func retryTornName(read func() error) error {
	const tries = 4
	for try := 1; ; try++ {
		err := read()
		if err == nil || try == tries || !isTornName(err) {
			return err
		}
	}
}

func isTornName(err error) bool {
	return errors.Is(err, badValue(attrDevName)) || errors.Is(err, badValue(attrParentName)) ||
		errors.Is(err, badValue(attrNdevName))
}
