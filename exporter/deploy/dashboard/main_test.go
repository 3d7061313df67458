package main

import (
	"bytes"
	"os"
	"testing"

	"github.com/rdmanl/rdmanl/internal/test"
)

// The exporter's TestDashboard tests run the queries of the same file.
func TestCommittedJSONIsCurrent(t *testing.T) {
	if !bytes.Equal(test.Must(os.ReadFile("../dashboard.json"))(t), test.Must(generate())(t)) {
		t.Error("dashboard.json is not what this program prints: run make dashboard")
	}
}
