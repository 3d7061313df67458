//go:build unix

package exporter_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/exporter"
	"github.com/rdmanl/rdmanl/inventory"
	"github.com/rdmanl/rdmanl/rdmafake"
)

// An agent adds RDMA to the metrics that it already serves.
func Example() {
	k := rdmafake.New(nil, rdmafake.GPUNode(1))
	defer k.Close()
	k.Device("mlx5_0").AddOwner(inventory.Owner{PID: 42, Command: "train", JobID: "77", QPs: 64})

	// To read the real host, leave out Inventory.
	collector, err := exporter.NewCollector(&exporter.Config{Owners: true, Inventory: *k.Config()})
	if err != nil {
		log.Panic(err)
	}
	defer collector.Close()
	prometheus.MustRegister(collector)
	defer prometheus.Unregister(collector)

	response := httptest.NewRecorder()
	promhttp.Handler().ServeHTTP(response, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	for line := range strings.Lines(response.Body.String()) {
		if strings.HasPrefix(line, "rdma_owner_queue_pairs") {
			fmt.Print(line)
		}
	}
	// Output:
	// rdma_owner_queue_pairs{command="",container_id="",device="mlx5_0",job_id="",kind="other",pod_uid=""} 0
	// rdma_owner_queue_pairs{command="train",container_id="",device="mlx5_0",job_id="77",kind="process",pod_uid=""} 64
}

// A registry for each request lets the request set the time limit.
func ExampleCollector_WithContext() {
	k := rdmafake.New(nil, rdmafake.GPUNode(2))
	defer k.Close()
	k.Device("mlx5_1").SetPortState(1, rdmanl.PortStateDown)

	collector, err := exporter.NewCollector(&exporter.Config{Inventory: *k.Config()}) // nil for the real host
	if err != nil {
		log.Panic(err)
	}
	defer collector.Close()

	handler := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithTimeout(r.Context(), 30*time.Second)
		defer cancel()
		registry := prometheus.NewRegistry()
		registry.MustRegister(collector.WithContext(ctx))
		promhttp.HandlerFor(registry, promhttp.HandlerOpts{}).ServeHTTP(w, r)
	})

	response := httptest.NewRecorder()
	handler.ServeHTTP(response, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	for line := range strings.Lines(response.Body.String()) {
		if strings.HasPrefix(line, "rdma_port_state") {
			fmt.Print(line)
		}
	}
	// Output:
	// rdma_port_state{device="mlx5_0",port="1"} 4
	// rdma_port_state{device="mlx5_1",port="1"} 1
}

func ExampleLabelValue() {
	fmt.Println(exporter.LabelValue("mlx5_0"))
	fmt.Println(exporter.LabelValue("café"))
	fmt.Println(exporter.LabelValue("caf\xc3"))
	fmt.Println(exporter.LabelValue(`caf\xc3`))
	// Output:
	// mlx5_0
	// café
	// caf\xc3
	// caf\x5cxc3
}
