package errs

import (
	"strings"
	"testing"
)

func FuzzPrintable(f *testing.F) {
	f.Add("a\x1b[2J")
	f.Fuzz(func(t *testing.T, text string) {
		if strings.ContainsAny(Printable(text), "\x1b\n\u009b") {
			t.Errorf("Printable(%q) has a control character", text)
		}
	})
}
