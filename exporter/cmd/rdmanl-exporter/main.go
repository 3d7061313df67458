// Rdmanl-exporter serves a host's RDMA devices as Prometheus metrics. It changes
// no setting, and needs no privilege except for --netns.all.
//
// Run rdmanl-exporter --help for the flags. The manual is docs/exporter.md.
package main

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"os/signal"
	"runtime/debug"
	"syscall"
	"time"

	"github.com/prometheus/common/promslog"
	"github.com/prometheus/common/version"
	"github.com/prometheus/exporter-toolkit/web"

	"github.com/rdmanl/rdmanl/exporter"
)

const programName = "rdmanl-exporter"

func main() {
	// By default a Go program dies of SIGPIPE when it writes to a closed standard
	// error. The exporter must outlive the reader of its log.
	signal.Ignore(syscall.SIGPIPE)
	if info, ok := debug.ReadBuildInfo(); ok && version.Version == "" {
		version.Version = info.Main.Version
	}
	o, err := parseOptions(os.Args[1:])
	if err != nil {
		fmt.Fprintf(os.Stderr, "%s: %v (see --help)\n", programName, err)
		os.Exit(2)
	}
	logger := promslog.New(&o.log)
	if err := serve(o, logger); err != nil {
		logger.Error("Cannot serve", "err", err)
		os.Exit(1)
	}
}

// serve returns nil once a signal has stopped it.
func serve(o *options, logger *slog.Logger) error {
	stopped, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()

	logger.Info("Starting "+programName, "version", version.Version)
	tuneMemory(logger)
	if err := web.Validate(*o.web.WebConfigFile); err != nil {
		return fmt.Errorf("--web.config.file: %w", err)
	}
	o.collector.Logger = logger
	collector, err := exporter.NewCollector(&o.collector)
	if err != nil {
		return err
	}
	defer collector.Close()
	handler, err := newSite(o, collector, logger)
	if err != nil {
		return err
	}

	server := &http.Server{
		Handler:        handler,
		ConnContext:    prepareConn,
		ReadTimeout:    30 * time.Second,
		IdleTimeout:    5 * time.Minute,
		MaxHeaderBytes: 64 << 10,
		ErrorLog:       slog.NewLogLogger(logger.Handler(), slog.LevelWarn),
	}
	failed := make(chan error, 1)
	go func() { failed <- web.ListenAndServe(server, o.web, logger) }()
	select {
	case err := <-failed:
		return err
	case <-stopped.Done():
	}

	stop() // restores the default action, so a second signal kills the process
	logger.Info("Stopping")
	grace, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	if server.Shutdown(grace) != nil {
		logger.Warn("Dropping unfinished requests")
	}
	return nil
}
