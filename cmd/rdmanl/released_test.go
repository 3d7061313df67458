package main

import (
	"os"
	"slices"
	"testing"

	"github.com/rdmanl/rdmanl/internal/test/released"
)

// The JSON of show, qps and watch is package inventory's, and is checked there.
func TestReleasedFlagsAndJSON(t *testing.T) {
	lines := slices.Concat(
		released.JSONKeys[ownersReport](t, "owners", os.ErrInvalid),
		released.JSONKeys[sample](t, "rates", nil),
		released.JSONKeys[gidsReport](t, "gids", nil),
		released.JSONKeys[topoReport](t, "topo", nil),
	)
	for _, cmd := range commands {
		lines = append(lines, released.Flags("rdmanl "+cmd.name, new(options).flagSet(cmd))...)
	}
	released.Check(t, "rdmanl", lines)
}
