// Rdmanl-exporter serves a host's RDMA devices as Prometheus metrics. It changes
// no setting, and needs no privilege except for --netns.all. With that flag a second
// process keeps the privilege, and the one that serves HTTP gives it up.
//
// Run rdmanl-exporter --help for the flags. The manual is docs/exporter.md.
package main

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"path/filepath"
	"runtime/debug"
	"syscall"

	"github.com/prometheus/common/promslog"
	"github.com/prometheus/common/version"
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
	if err := run(o, logger); err != nil {
		logger.Error("Cannot serve", "err", err)
		os.Exit(1)
	}
}

func run(o *options, logger *slog.Logger) error {
	o.collector.Logger = logger
	switch {
	case !o.collector.Inventory.AllNamespaces:
		return runAlone(o, logger)
	case os.Getenv(readerVariable) != "":
		restoreName()
		return runReader(o, logger)
	case os.Getenv(serverVariable) != "":
		restoreName()
		return runServer(o, logger)
	}
	return split(o)
}

// restoreName undoes an effect of running /proc/self/exe: ps and the journal would show "exe".
func restoreName() { _ = os.WriteFile("/proc/self/comm", []byte(filepath.Base(os.Args[0])), 0) }

// runAlone reads and serves in one process.
func runAlone(o *options, logger *slog.Logger) error {
	collector, err := newCollector(o, logger)
	if err != nil {
		return err
	}
	defer collector.Close()
	return serve(o, backend{read: readLocally(collector, logger)}, nil, logger)
}

// runServer serves what the reader reads. It could not start another reader, so it ends with this one.
func runServer(o *options, logger *slog.Logger) error {
	h, err := takeOver()
	if err != nil {
		return err
	}
	reader, stop := h.connect()
	err = serve(o, backend{reader.read, reader.gone}, h.Listeners, logger)
	if how := stop(); errors.Is(err, errReaderEnded) {
		return fmt.Errorf("%w: %s", err, how)
	}
	return err
}
