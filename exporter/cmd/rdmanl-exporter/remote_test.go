//go:build linux

package main

import (
	"context"
	"encoding/binary"
	"io"
	"log/slog"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rdmanl/rdmanl/internal/test"
)

// throughReader returns a handler that gets the series of local as the server gets the reader's.
func throughReader(t *testing.T, local *scrapeHandler) *scrapeHandler {
	in, requests := io.Pipe()
	answers, out := io.Pipe()
	go func() {
		defer out.Close()
		answer(in, out, local.read, cap(local.slots), slog.New(slog.DiscardHandler))
	}()
	t.Cleanup(func() { requests.Close() })
	return newTestHandler(newRemote(requests, answers).read, cap(local.slots))
}

func TestAnswersOvertakeEachOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		local := slowHandler(t, 3)
		h := throughReader(t, local)
		var wg sync.WaitGroup
		for _, c := range []struct {
			timeout string
			took    time.Duration
		}{{"100", 90 * time.Second}, {"2.5", 2 * time.Second}, {"10", 9 * time.Second}} {
			wg.Go(func() {
				start := time.Now()
				test.Contains(t, call(t.Context(), h, c.timeout).Body.String(), `rdma_port_state{device="fine"`)
				test.Equal(t, "time", time.Since(start), c.took)
			})
			synctest.Wait()
		}
		wg.Wait()
		test.Equal(t, "the page", call(t.Context(), h, "").Body.String(), call(t.Context(), local, "").Body.String())
	})
}

func TestScrapeFailsWithoutTheReader(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		answers, out := io.Pipe()
		h := newTestHandler(newRemote(io.Discard, answers).read, 1)
		test.Equal(t, "status while it is silent", call(t.Context(), h, "").Code, http.StatusInternalServerError)

		// The late answer must not go to the next scrape.
		time.AfterFunc(time.Second, func() {
			out.CloseWithError(binary.Write(out, binary.NativeEndian, answerHeader{Request: 0}))
		})
		start := time.Now()
		test.Equal(t, "status when it ends", call(t.Context(), h, "").Code, http.StatusInternalServerError)
		test.Equal(t, "time", time.Since(start), time.Second)
	})
}

func TestReaderBoundsItsReadings(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var started atomic.Int32
		finish := make(chan struct{})
		in, requests := io.Pipe()
		go answer(in, io.Discard, func(context.Context, time.Duration) ([]byte, error) {
			started.Add(1)
			<-finish
			return nil, nil
		}, 2, slog.New(slog.DiscardHandler))
		go func() { requests.CloseWithError(binary.Write(requests, binary.NativeEndian, make([]time.Duration, 5))) }()
		synctest.Wait()
		test.Equal(t, "readings at once", started.Load(), 2)
		close(finish)
		synctest.Wait()
		test.Equal(t, "readings in all", started.Load(), 5)
	})
}
