//go:build siw

package verbs_test

import (
	"errors"
	"testing"

	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/rdmatest"
	"github.com/rdmanl/rdmanl/verbs"
)

func TestAnotherDriverIsUnsupported(t *testing.T) {
	test.ErrorIs(t, "opening a siw device", test.ErrOf(verbs.Open(rdmatest.NewSIW(t).Name)), errors.ErrUnsupported)
}
