// Package hook lets the project's other packages open a Conn or a Host on something
// other than the kernel, without package rdmanl or inventory exporting a way to do so.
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
