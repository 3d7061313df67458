package exporter_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/rdmanl/rdmanl/exporter"
)

// An agent adds RDMA to the metrics that it already serves.
func Example() {
	collector, err := exporter.NewCollector(&exporter.Config{Owners: true})
	if err != nil {
		log.Fatal(err)
	}
	defer collector.Close()
	prometheus.MustRegister(collector)

	http.Handle("/metrics", promhttp.Handler())
	log.Print(http.ListenAndServe("127.0.0.1:8080", nil))
}

// A registry for each request lets the request set the time limit.
func ExampleCollector_WithContext() {
	collector, err := exporter.NewCollector(nil)
	if err != nil {
		log.Fatal(err)
	}
	defer collector.Close()

	http.HandleFunc("/metrics", func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithTimeout(r.Context(), 2*time.Second)
		defer cancel()
		registry := prometheus.NewRegistry()
		registry.MustRegister(collector.WithContext(ctx))
		promhttp.HandlerFor(registry, promhttp.HandlerOpts{}).ServeHTTP(w, r)
	})
	log.Print(http.ListenAndServe("127.0.0.1:8080", nil))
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
