//go:build unix

package exporter

import (
	"bytes"
	"cmp"
	"regexp"
	"testing"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/rdmanl/rdmanl/internal/hook"
	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/inventory"
	"github.com/rdmanl/rdmanl/rdmafake"
)

// The tests of this package run on rdmafake. Those on real kernels are in cmd/rdmanl-exporter.

func hostWith(t *testing.T, devices ...inventory.Device) *rdmafake.Kernel {
	t.Helper()
	return rdmafake.New(t, &inventory.Snapshot{Devices: devices})
}

// collectorOf returns a Collector that reads k. Of config.Inventory it keeps only the Timeout.
// A limit that is zero becomes one that a busy CPU does not reach.
func collectorOf(t *testing.T, config Config, k *rdmafake.Kernel) *Collector {
	t.Helper()
	timeout := cmp.Or(config.Inventory.Timeout, test.WaitLimit)
	config.Inventory = *k.Config()
	config.Inventory.Timeout, config.Timeout = timeout, cmp.Or(config.Timeout, test.WaitLimit)
	c := test.Must(NewCollector(&config))(t)
	t.Cleanup(func() { c.Close() })
	return c
}

// replaceHost makes c read k from now on. It stands for the changes that rdmafake cannot
// make to a running host: an index that is used again, and a namespace that gains a pod.
func replaceHost(t *testing.T, c *Collector, k *rdmafake.Kernel) {
	t.Helper()
	other := collectorOf(t, c.config, k)
	c.host, other.host = other.host, c.host
}

// failEveryRequest makes k answer with err, or as usual if that is nil. EOPNOTSUPP stands for
// a kernel without RDMA, which rdmafake does not model.
func failEveryRequest(k *rdmafake.Kernel, err error) {
	hook.Intercept(k, func(hook.Request) error { return err })
}

// logLines returns what a text handler wrote about reading, without times, and with each error
// cut short after the device's name.
func logLines(log *bytes.Buffer) []string {
	return regexp.MustCompile(`level=\w+ msg="Reading(?:.*?err="inventory: \w+|.*)`).FindAllString(log.String(), -1)
}

// series returns the lines of a scrape that start with a match of pattern,
// without empty labels. It fails on anything that a registry would refuse.
func series(t *testing.T, c prometheus.Collector, pattern string) []string {
	t.Helper()
	short := regexp.MustCompile(`\w+="",|,\w+=""`).ReplaceAllString(registryText(t, c), "")
	return regexp.MustCompile(`(?m)^(?:`+pattern+`).*`).FindAllString(short, -1)
}

func expect(t *testing.T, c prometheus.Collector, pattern string, want ...string) {
	t.Helper()
	test.Equal(t, "series "+pattern, series(t, c, pattern), want)
}
