//go:build linux

// Debfetch unpacks a Debian package into rdmavm's cache and prints the
// directory. The tests get iproute2 and the kernel's headers this way, in
// versions that the host need not have.
//
//	debfetch [-refresh] SUITE PACKAGE
//	debfetch [-refresh] -root ARCH SUITE PACKAGE...
//
// The second form adds the packages' dependencies, for rdmavm -root.
// SUITE may be "latest": the suite of rdmavm's latest kernel.
package main

import (
	"flag"
	"fmt"
	"os"

	"github.com/rdmanl/rdmanl/cmd/rdmavm/internal/arch"
	"github.com/rdmanl/rdmanl/cmd/rdmavm/internal/cache"
	"github.com/rdmanl/rdmanl/cmd/rdmavm/internal/debian"
	"github.com/rdmanl/rdmanl/cmd/rdmavm/internal/kernel"
)

func main() {
	refresh := flag.Bool("refresh", false, "download the package again")
	root := flag.String("root", "", "unpack packages of this `architecture`, with their dependencies")
	flag.Parse()
	if flag.NArg() < 2 || flag.NArg() > 2 && *root == "" {
		fmt.Fprintln(os.Stderr, "usage: debfetch [-refresh] [-root ARCH] SUITE PACKAGE...")
		os.Exit(2)
	}
	dir, err := fetch(arch.Arch(*root), flag.Arg(0), flag.Args()[1:], *refresh)
	if err != nil {
		fmt.Fprintln(os.Stderr, "debfetch:", err)
		os.Exit(1)
	}
	fmt.Println(dir)
}

func fetch(root arch.Arch, suite string, names []string, refresh bool) (string, error) {
	c, err := cache.Open(os.Stderr)
	if err != nil {
		return "", err
	}
	if suite == "latest" {
		suite = kernel.LatestSuite
	}
	if root != "" {
		return debian.FetchRoot(c, root, suite, names, refresh)
	}
	return debian.Fetch(c, suite, names[0], refresh)
}
