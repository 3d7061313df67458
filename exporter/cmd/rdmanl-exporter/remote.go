package main

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"
)

// answerTime is how long the reader has to answer, after the time for reading devices is over.
const answerTime = 30 * time.Second

var errReaderEnded = errors.New("the reader has ended")

// A remote is the server's end of the pipes to the reader.
type remote struct {
	requests io.Writer
	gone     chan struct{} // closed when the answers have ended

	asking sync.Mutex // keeps the requests in the order of their numbers
	asked  uint64

	mu      sync.Mutex
	waiting map[uint64]chan<- encodedFamilies
}

func newRemote(requests io.Writer, answers io.Reader) *remote {
	r := &remote{requests: requests, gone: make(chan struct{}), waiting: make(map[uint64]chan<- encodedFamilies)}
	go r.receive(answers)
	return r
}

func (r *remote) receive(answers io.Reader) {
	defer close(r.gone)
	for {
		var header answerHeader
		if binary.Read(answers, binary.NativeEndian, &header) != nil {
			return
		}
		body := make([]byte, header.Size)
		if _, err := io.ReadFull(answers, body); err != nil {
			return
		}
		r.mu.Lock()
		r.waiting[header.Request] <- body
		delete(r.waiting, header.Request)
		r.mu.Unlock()
	}
}

func (r *remote) ask(budget time.Duration) (<-chan encodedFamilies, error) {
	r.asking.Lock()
	defer r.asking.Unlock()
	answer := make(chan encodedFamilies, 1)
	r.mu.Lock()
	r.waiting[r.asked] = answer
	r.mu.Unlock()
	r.asked++
	return answer, binary.Write(r.requests, binary.NativeEndian, budget)
}

// read is a [readFunc]. The reader cannot be told to give up, so read waits even if its client
// has gone. The scrape thus keeps its slot for as long as the reader works on it.
func (r *remote) read(_ context.Context, budget time.Duration) (prometheus.Gatherer, error) {
	answer, err := r.ask(budget)
	if err != nil {
		return nil, fmt.Errorf("asking the reader: %w", err)
	}
	select {
	case families := <-answer:
		return families, nil
	case <-r.gone:
		return nil, errReaderEnded
	case <-time.After(time.Until(time.Now().Add(budget).Add(answerTime))): // A plain sum could overflow.
		return nil, errors.New("the reader does not answer")
	}
}

// encodedFamilies is the body of an answer. It is decoded only in the encoder's turn, because
// that takes several times its size.
type encodedFamilies []byte

func (e encodedFamilies) Gather() (families []*dto.MetricFamily, err error) {
	decoder := expfmt.NewDecoder(bytes.NewReader(e), answerFormat)
	for {
		family := new(dto.MetricFamily)
		if err := decoder.Decode(family); errors.Is(err, io.EOF) {
			return families, nil
		} else if err != nil {
			return families, err
		}
		families = append(families, family)
	}
}
