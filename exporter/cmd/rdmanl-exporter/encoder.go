package main

import (
	"bytes"
	"errors"
	"log/slog"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"

	"github.com/klauspost/compress/gzip"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
)

// An encoder turns the page of a scrape into a response. That can take several times as much
// memory as the page does, so only one scrape is encoded at a time. A slow device or client
// cannot hold up the others: devices are read before mu is taken, and the response is sent
// after it is released.
type encoder struct {
	others prometheus.Gatherer
	logger *slog.Logger

	mu     sync.Mutex
	packer *gzip.Writer
}

// newEncoder returns an encoder that adds the series of others to each response.
func newEncoder(logger *slog.Logger, others ...prometheus.Collector) *encoder {
	packer, _ := gzip.NewWriterLevel(nil, gzip.BestSpeed) // fails only for an unknown level
	return &encoder{others: gathererOf(others), logger: logger, packer: packer}
}

func gathererOf(collectors []prometheus.Collector) prometheus.Gatherer {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors...)
	return registry
}

// encode sets w's status and headers, and returns the body, in the format and with the
// compression that r asks for.
func (e *encoder) encode(w http.ResponseWriter, r *http.Request, page []byte) []byte {
	e.mu.Lock()
	defer e.mu.Unlock()
	page, err := appendGathered(page, e.others)
	logLostSeries(e.logger, err)

	// Nearly every client takes the page as it is, plain or with gzip.
	format, encoding := negotiate(r.Header), strings.Join(r.Header.Values("Accept-Encoding"), ",")
	asItIs := format.FormatType() == expfmt.TypeTextPlain && format.ToEscapingScheme() != model.DotsEscaping && !r.URL.Query().Has("name[]")
	if !asItIs || strings.ContainsAny(encoding, ";*") {
		return e.convert(w, r, page)
	}
	w.Header().Set("Content-Type", string(format))
	offered := strings.Fields(strings.ReplaceAll(encoding, ",", " "))
	if !slices.Contains(offered, "gzip") || slices.Contains(offered, "identity") {
		return page
	}
	w.Header().Set("Content-Encoding", "gzip")
	packed := bytes.NewBuffer(make([]byte, 0, len(page)/8))
	e.packer.Reset(packed)
	// Writing to a buffer cannot fail.
	_, _ = e.packer.Write(page)
	_ = e.packer.Close()
	return packed.Bytes()
}

// negotiate chooses text for a client that takes it, even as a second choice. Prometheus puts
// protocol buffers first only for native histograms, and the page has none.
func negotiate(header http.Header) expfmt.Format {
	format := expfmt.Negotiate(header)
	if format.FormatType() == expfmt.TypeTextPlain {
		return format
	}
	if _, rest, takesText := strings.Cut(header.Get("Accept"), "text/plain"); takesText {
		parameters, _, _ := strings.Cut(rest, ",")
		return expfmt.Negotiate(http.Header{"Accept": {"text/plain" + parameters}})
	}
	return format
}

// convert leaves any other request to promhttp, such as one for protocol buffers alone.
func (e *encoder) convert(w http.ResponseWriter, r *http.Request, page []byte) []byte {
	parse := func() ([]*dto.MetricFamily, error) {
		parser := expfmt.NewTextParser(model.UTF8Validation)
		families, err := parser.TextToMetricFamilies(bytes.NewReader(page))
		return slices.SortedFunc(maps.Values(families), func(a, b *dto.MetricFamily) int { return strings.Compare(a.GetName(), b.GetName()) }), err
	}
	buffered := &bufferedResponse{ResponseWriter: w}
	promhttp.HandlerFor(prometheus.GathererFunc(parse), promhttp.HandlerOpts{
		ErrorLog: slog.NewLogLogger(e.logger.Handler(), slog.LevelError),
	}).ServeHTTP(buffered, r)
	return buffered.body.Bytes()
}

// appendGathered appends the valid series even if there are others.
func appendGathered(page []byte, series prometheus.Gatherer) ([]byte, error) {
	families, err := series.Gather()
	text := bytes.NewBuffer(page)
	for _, family := range families {
		before := text.Len()
		if _, invalid := expfmt.MetricFamilyToText(text, family); invalid != nil {
			text.Truncate(before)
			err = errors.Join(err, invalid)
		}
	}
	return text.Bytes(), err
}

func logLostSeries(logger *slog.Logger, err error) {
	if err != nil {
		logger.Error("Cannot encode every series", "err", err)
	}
}

// A bufferedResponse passes on the status and headers, but stores the body instead of sending it.
type bufferedResponse struct {
	http.ResponseWriter
	body bytes.Buffer
}

func (b *bufferedResponse) Write(p []byte) (int, error) { return b.body.Write(p) }
