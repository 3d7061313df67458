//go:build unix

package exporter

import (
	"bytes"
	"math"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/common/expfmt"

	"github.com/rdmanl/rdmanl/internal/test"
)

// registryText returns what a registry and Prometheus' own encoder make of c.
func registryText(t *testing.T, c prometheus.Collector) string {
	t.Helper()
	registry := prometheus.NewPedanticRegistry()
	registry.MustRegister(c)
	var text bytes.Buffer
	for _, f := range test.Must(registry.Gather())(t) {
		test.Check(t, test.ErrOf(expfmt.MetricFamilyToText(&text, f)))
	}
	return text.String()
}

// wantSameText fails unless send gives a page the lines that it gives a registry.
func wantSameText(t *testing.T, send func(sink)) {
	t.Helper()
	p := pages.New().(*page)
	send(sink{page: p})
	got, want := test.Must(p.appendTo(nil))(t), registryText(t, prometheus.CollectorFunc(func(ch chan<- prometheus.Metric) { send(sink{ch: ch}) }))
	test.Equal(t, "lines", slices.Sorted(strings.Lines(string(got))), slices.Sorted(strings.Lines(want)))
}

func TestTextIsARegistrys(t *testing.T) {
	c, times := collectorOfEveryMetric(t), regexp.MustCompile(`(?m)(_seconds\{.*\}) .*$`)
	want := times.ReplaceAllString("before\n"+registryText(t, c), "$1")
	for range 2 { // The second can use the first's page again.
		got := test.Must(c.AppendText(t.Context(), []byte("before\n")))(t)
		test.Equal(t, "text", times.ReplaceAllString(string(got), "$1"), want)
	}
}

func TestTextOfValues(t *testing.T) {
	wantSameText(t, func(out sink) {
		for i, value := range []float64{0, 1, -1, 0.5, 1e-9, 999_999, 1e6, 1234567, 1 << 53, math.MaxUint64, math.Inf(1), math.NaN()} {
			out.add(deviceElsewhere, value, decimal(i))
		}
	})
}

func TestTextLeavesOutARepeatedSeries(t *testing.T) {
	p := pages.New().(*page)
	for _, name := range []string{"a", "b", "a"} {
		sink{page: p}.add(deviceElsewhere, 1, name)
	}
	text, err := p.appendTo(nil)
	if n := bytes.Count(text, []byte("{device=")); n != 2 || err == nil {
		t.Errorf("%d series and the error %v, want 2 and an error", n, err)
	}
}
