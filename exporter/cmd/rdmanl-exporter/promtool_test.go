//go:build linux && integration && adapter

package main

import (
	"encoding/json"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/rdmanl/rdmanl/internal/test"
)

// A history is what Prometheus would have stored from one target that it scrapes
// every minute, and what queries on that should give. promtool checks them.
type history struct {
	name    string // for failures; it can be empty
	minutes int
	samples map[string][]string // by series; one for each minute, in promtool's notation
	queries []queryTest
}

// These types are parts of promtool's test file. JSON is valid YAML.
type (
	ruleTests struct {
		RuleFiles []string    `json:"rule_files"`
		Tests     []testGroup `json:"tests"`
	}
	testGroup struct {
		Name    string        `json:"name"`
		Series  []inputSeries `json:"input_series"`
		Queries []queryTest   `json:"promql_expr_test"`
	}
	inputSeries struct {
		Series string `json:"series"`
		Values string `json:"values"`
	}
	queryTest struct {
		Expr    string        `json:"expr"`
		Time    string        `json:"eval_time"`
		Samples []querySample `json:"exp_samples"`
	}
	querySample struct {
		Labels string  `json:"labels"`
		Value  float64 `json:"value"`
	}
)

// record stores a scrape for each of the next minutes. A nil scrape is a target
// that is down. As in Prometheus, a series that the scrape lacks goes stale.
func (h *history) record(s scrape, minutes int) {
	values := make(map[string]string)
	for name, family := range s {
		for _, m := range family.GetMetric() {
			labels := []string{`instance="host"`}
			for _, l := range m.GetLabel() {
				if l.GetValue() != "" {
					labels = append(labels, fmt.Sprintf("%s=%q", l.GetName(), l.GetValue()))
				}
			}
			values[name+"{"+strings.Join(labels, ",")+"}"] = strconv.FormatFloat(valueOf(m), 'f', -1, 64)
		}
	}
	if h.samples == nil {
		h.samples = make(map[string][]string)
	}
	for series := range values {
		if h.samples[series] == nil {
			h.samples[series] = slices.Repeat([]string{"_"}, h.minutes)
		}
	}
	for series, samples := range h.samples {
		value, ok := values[series]
		if !ok {
			value = "stale"
		}
		h.samples[series] = append(samples, slices.Repeat([]string{value}, minutes)...)
	}
	h.minutes += minutes
}

// expect notes the whole result of a query at the last minute so far.
func (h *history) expect(expr string, samples ...querySample) {
	h.queries = append(h.queries, queryTest{expr, fmt.Sprint(h.minutes-1, "m"), samples})
}

// checkHistories runs promtool, with the rules that the project ships.
func checkHistories(t *testing.T, histories ...*history) {
	t.Helper()
	var groups []testGroup
	for _, h := range histories {
		group := testGroup{Name: h.name, Queries: h.queries}
		for series, samples := range h.samples {
			group.Series = append(group.Series, inputSeries{series, strings.Join(samples, " ")})
		}
		groups = append(groups, group)
	}
	rules := test.Must(filepath.Abs("testdata/alerts.yml"))(t)
	content := test.Must(json.Marshal(ruleTests{[]string{rules}, groups}))(t)
	file := writeFile(t, t.TempDir(), "test.yml", content)
	if output, err := exec.Command("promtool", "test", "rules", file).CombinedOutput(); err != nil {
		t.Errorf("promtool test rules: %v\n%s", err, output)
	}
}
