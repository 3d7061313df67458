// Package version gives the commands of this module their -version output.
package version

import (
	"cmp"
	"fmt"
	"runtime"
	"runtime/debug"
)

// stamped is the version that make dist sets through the linker.
var stamped string

// Line returns text such as "rdmanl v0.1.0 go1.25.0 linux/amd64", without a
// newline. The version is the one from make dist, or else the one that the go
// command recorded in the binary, or else "(devel)".
func Line(program string) string {
	var recorded string
	if info, ok := debug.ReadBuildInfo(); ok {
		recorded = info.Main.Version
	}
	version := cmp.Or(stamped, recorded, "(devel)")
	return fmt.Sprintf("%s %s %s %s/%s", program, version, runtime.Version(), runtime.GOOS, runtime.GOARCH)
}
