package main

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/prometheus/common/version"
	"github.com/prometheus/exporter-toolkit/web"
)

// stopTime bounds two waits at exit: for unfinished requests, and then for the reader.
const stopTime = 5 * time.Second

// A backend is where a server gets its series from.
type backend struct {
	read readFunc
	gone <-chan struct{} // closed if read will never work again
}

// serve returns nil once a signal has stopped it. open holds the sockets that listen already,
// by their --web.listen-address.
func serve(o *options, from backend, open map[string]uintptr, logger *slog.Logger) error {
	stopped, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()

	logger.Info("Starting "+programName, "version", version.Version)
	tuneMemory(logger, o.processes())
	if err := web.Validate(*o.web.WebConfigFile); err != nil {
		return fmt.Errorf("--web.config.file, read as user %d: %w", os.Getuid(), err)
	}
	handler, err := newSite(o, from.read, logger)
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
	select {
	case err := <-listen(server, *o.web, open, logger):
		return err
	case <-from.gone:
		return errReaderEnded
	case <-stopped.Done():
	}

	stop() // restores the default action, so a second signal kills the process
	logger.Info("Stopping")
	grace, cancel := context.WithTimeout(context.Background(), stopTime)
	defer cancel()
	if server.Shutdown(grace) != nil {
		logger.Warn("Dropping unfinished requests")
	}
	return nil
}

// listen serves every address in the background, and reports the failures.
func listen(server *http.Server, flags web.FlagConfig, open map[string]uintptr, logger *slog.Logger) <-chan error {
	failed := make(chan error, len(*flags.WebListenAddresses)+1)
	var others []string
	for _, address := range *flags.WebListenAddresses {
		if _, ok := open[address]; !ok {
			others = append(others, address)
		}
	}
	if flags.WebListenAddresses = &others; len(others) > 0 {
		go func() { failed <- web.ListenAndServe(server, &flags, logger) }()
	}
	for address, fd := range open {
		go func() {
			file := os.NewFile(fd, address)
			listener, err := net.FileListener(file)
			if file.Close(); err == nil {
				err = web.Serve(listener, server, &flags, logger)
			}
			failed <- err
		}()
	}
	return failed
}
