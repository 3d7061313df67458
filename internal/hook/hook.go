// Package hook lets the project's other packages open a Conn on something other than the
// kernel, and its tests act inside rdmafake, without either exporting a way to do so.
package hook

import (
	"io"

	"github.com/rdmanl/rdmanl/internal/nlsock"
)

// OpenConn is rdmanl.Open with another source of sockets. Importing package
// rdmanl sets it. The result is a *rdmanl.Conn, a type that this package cannot
// name without an import cycle.
var OpenConn func(nlsock.Dialer) (io.Closer, error)

// OpenError returns the error that rdmanl.Open gives when [nlsock.NewDialer] fails with err.
// Importing package rdmanl sets it.
var OpenError func(err error) error

// Intercept gives a fake kernel a function to call before it handles each request, so that
// the project's tests can count requests and arrange races. The function may block, and may
// change the kernel. If it returns an errno, the kernel answers the request with that. Any
// other error makes the send fail.
//
// Importing package rdmafake sets Intercept. kernel is an *rdmafake.Kernel.
var Intercept func(kernel any, before func(Request) error)

// A Request is what [Intercept] shows of a message to the kernel.
type Request struct {
	// Command is one of the Cmd constants of package nldev.
	Command uint16
	Dump    bool
	// Device and Port are nil if the request names none.
	Device, Port *uint32
}
