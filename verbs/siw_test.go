//go:build siw

package verbs_test

import (
	"errors"
	"testing"

	"github.com/rdmanl/rdmanl/rdmatest"
	"github.com/rdmanl/rdmanl/verbs"
)

func TestAnotherDriverIsUnsupported(t *testing.T) {
	if _, err := verbs.Open(rdmatest.NewSIW(t).Name); !errors.Is(err, errors.ErrUnsupported) {
		t.Errorf("opening a siw device gives %v, want ErrUnsupported", err)
	}
}
