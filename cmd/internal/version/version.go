// Package version gives the commands of this module their -version output.
package version

import (
	"fmt"
	"runtime"
	"runtime/debug"
)

// Line returns text such as "rdmanl v0.1.0 go1.25.0 linux/amd64", without a
// newline. The version is the one that the go command recorded in the binary,
// or "(devel)" if it recorded none.
func Line(program string) string {
	version := "(devel)"
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		version = info.Main.Version
	}
	return fmt.Sprintf("%s %s %s %s/%s", program, version, runtime.Version(), runtime.GOOS, runtime.GOARCH)
}
