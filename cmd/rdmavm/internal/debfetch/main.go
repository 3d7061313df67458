//go:build linux

// Debfetch unpacks a Debian package into rdmavm's cache and prints the
// directory. The tests get iproute2 and the kernel's headers this way, in
// versions that the host need not have.
//
//	debfetch [-refresh] SUITE PACKAGE
//
// SUITE may be "latest": the suite of rdmavm's latest kernel.
package main

import (
	"flag"
	"fmt"
	"os"

	"github.com/rdmanl/rdmanl/cmd/rdmavm/internal/cache"
	"github.com/rdmanl/rdmanl/cmd/rdmavm/internal/debian"
	"github.com/rdmanl/rdmanl/cmd/rdmavm/internal/kernel"
)

func main() {
	refresh := flag.Bool("refresh", false, "download the package again")
	flag.Parse()
	if flag.NArg() != 2 {
		fmt.Fprintln(os.Stderr, "usage: debfetch [-refresh] SUITE PACKAGE")
		os.Exit(2)
	}
	dir, err := fetch(flag.Arg(0), flag.Arg(1), *refresh)
	if err != nil {
		fmt.Fprintln(os.Stderr, "debfetch:", err)
		os.Exit(1)
	}
	fmt.Println(dir)
}

func fetch(suite, name string, refresh bool) (string, error) {
	c, err := cache.Open(os.Stderr)
	if err != nil {
		return "", err
	}
	if suite == "latest" {
		suite = kernel.LatestSuite
	}
	return debian.Fetch(c, suite, name, refresh)
}
