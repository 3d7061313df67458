//go:build unix

package exporter

import (
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/internal/test/released"
)

// The metrics come from a scrape, so one that is declared but no longer served
// counts as lost.
func TestReleasedMetrics(t *testing.T) {
	registry := prometheus.NewPedanticRegistry()
	registry.MustRegister(collectorOfEveryMetric(t))
	gathered, err := registry.Gather()
	test.Check(t, err)
	if len(gathered) != len(families) {
		t.Errorf("the scrape has %d of the %d metrics: add what is missing to collectorOfEveryMetric", len(gathered), len(families))
	}
	var lines []string
	for _, f := range gathered {
		lines = append(lines, "metric "+f.GetName()+" "+strings.ToLower(f.GetType().String()))
		for _, label := range f.GetMetric()[0].GetLabel() {
			lines = append(lines, "label "+f.GetName()+" "+label.GetName())
		}
	}
	released.Check(t, "exporter", lines)
}
