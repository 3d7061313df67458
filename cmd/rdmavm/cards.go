//go:build linux

package main

import (
	"embed"
	"io/fs"

	"github.com/rdmanl/rdmanl/cmd/rdmavm/internal/kbuild"
)

// adapterSource is the kernel module behind rdmatest.NewCard.
//
//go:embed adapter/Kbuild adapter/*.c adapter/*.h
var adapterSource embed.FS

// cardKernels are those that the module is written for.
var cardKernels = []string{"6.12", "latest"}

func buildCards(builder kbuild.Builder) ([]string, error) {
	source, err := fs.Sub(adapterSource, "adapter")
	if err != nil {
		return nil, err
	}
	return builder.Module("the imitated cards", source)
}
