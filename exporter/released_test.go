package exporter

import (
	"os"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/rdmanl/rdmanl/internal/test/released"
	"github.com/rdmanl/rdmanl/inventory"
)

// The metrics come from a scrape, so one that is declared but no longer served
// counts as lost.
func TestReleasedMetrics(t *testing.T) {
	registry := prometheus.NewPedanticRegistry()
	registry.MustRegister(collecting(t, Config{Owners: true}, &handBuiltHost{
		devices: []inventory.Device{infiniBand(), {Name: "hung", Err: os.ErrDeadlineExceeded}},
		owners:  []inventory.DeviceOwners{{Name: "mlx5_0"}},
	}))
	gathered, err := registry.Gather()
	if err != nil {
		t.Fatal(err)
	}
	if len(gathered) != len(families) {
		t.Errorf("the scrape has %d of the %d metrics: add what is missing to this test's host", len(gathered), len(families))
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
