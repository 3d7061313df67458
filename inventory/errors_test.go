package inventory

import (
	"strings"
	"testing"
)

func FuzzPrintable(f *testing.F) {
	f.Add("a\x1b[2J")
	f.Fuzz(func(t *testing.T, text string) {
		if strings.ContainsAny(printable(text), "\x1b\n\u009b") {
			t.Errorf("printable(%q) has a control character", text)
		}
	})
}
