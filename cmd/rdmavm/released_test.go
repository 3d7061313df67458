//go:build linux

package main

import (
	"testing"

	"github.com/rdmanl/rdmanl/internal/test/released"
)

func TestReleasedFlags(t *testing.T) {
	released.Check(t, "rdmavm", released.Flags("rdmavm", new(options).flags()))
}
