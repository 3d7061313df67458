package verbs

import (
	"testing"

	"github.com/rdmanl/rdmanl/internal/test"
)

func TestIsOldKernel(t *testing.T) {
	for release, want := range map[string]bool{
		"5.10.0-32-amd64": true, "5.15.0-91-generic": true, "6.0.19": true, "": true,
		"6.1.0-50-amd64": false, "6.12.95+deb12-amd64": false, "7.0-rc1": false, "10.0.0": false,
	} {
		test.Equal(t, release, isOldKernel(release), want)
	}
}
