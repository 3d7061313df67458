package sysfs

import (
	"cmp"
	"syscall"

	"github.com/rdmanl/rdmanl/internal/lazy"
)

// A Card is what ibstat shows about a device's model and name.
type Card struct {
	BoardID         string // board_id
	AdapterType     string // hca_type
	NodeDescription string // node_desc
}

// Card returns what it could read, also with an error.
func (d *Device) Card() (Card, error) {
	// hfi1 and qib give EINVAL for a board that has no name.
	board, boardErr := d.dir.text("board_id", syscall.EINVAL)
	adapter, adapterErr := d.dir.text("hca_type", syscall.EINVAL)
	description, err := d.dir.text("node_desc")
	return Card{board, adapter, description}, cmp.Or(boardErr, adapterErr, err)
}

// subFunctionPattern matches the name that the auxiliary bus gives a sub-function:
// its driver's module, "sf" and a number.
var subFunctionPattern = lazy.Regexp(`^\w+\.sf\.\d+$`)

// IsSubFunction reports whether text has the form of a sub-function's name.
func IsSubFunction(text string) bool { return subFunctionPattern().MatchString(text) }

// SubFunction returns the name of the sub-function that the device is on, or "".
func (d *Device) SubFunction() (string, error) {
	parent, err := d.dir.linkName("device")
	if !IsSubFunction(parent) {
		return "", err
	}
	return parent, nil
}
