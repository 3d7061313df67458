package main

import (
	"context"
	"encoding/binary"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"sync"
	"syscall"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
)

// With --netns.all the exporter is two processes. The reader has the privilege, and the server
// has the network. They are joined by two pipes, which unlike a socket can carry no descriptor.
//
// The reader writes one byte when it is ready. A request is then a time.Duration, which says
// "read now, for at most this long". Its answer is an answerHeader, followed by the series
// in the text format.

// An answerHeader names its request, because a quick reading can overtake a slow one.
type answerHeader struct {
	Request uint64 // how many requests came before it
	Size    uint64
}

// runReader answers the server on standard input and output, until the server has gone.
func runReader(o *options, logger *slog.Logger) error {
	// systemd and a terminal signal both processes, and the server still has scrapes to finish.
	signal.Ignore(os.Interrupt, syscall.SIGTERM)
	tuneMemory(logger, o.processes())
	collector, err := newCollector(o, logger)
	if err != nil {
		return err
	}
	defer collector.Close()
	var self []prometheus.Collector
	if !o.noSelfMetrics {
		self = append(self, collectors.NewProcessCollector(collectors.ProcessCollectorOpts{Namespace: "reader"}))
	}
	if _, err := os.Stdout.Write([]byte{0}); err != nil {
		return err
	}
	answer(os.Stdin, os.Stdout, readLocally(collector, logger, self...), o.maxRequests, logger)
	return nil
}

// answer returns at the end of requests. It does not trust the server to bound the number of
// readings that run at once.
func answer(requests io.Reader, answers io.Writer, read readFunc, limit int, logger *slog.Logger) {
	var writing sync.Mutex // keeps answers apart
	slots := make(chan struct{}, limit)
	for request := uint64(0); ; request++ {
		var budget time.Duration
		if binary.Read(requests, binary.NativeEndian, &budget) != nil {
			return
		}
		slots <- struct{}{}
		go func() {
			defer func() { <-slots }()
			page, err := read(context.Background(), budget)
			logLostSeries(logger, err)
			writing.Lock()
			defer writing.Unlock()
			// These fail only if the server has gone, which ends the requests too.
			_ = binary.Write(answers, binary.NativeEndian, answerHeader{request, uint64(len(page))})
			_, _ = answers.Write(page)
		}()
	}
}
