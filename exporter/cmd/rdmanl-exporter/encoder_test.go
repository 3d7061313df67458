package main

import (
	"bytes"
	"compress/gzip"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"

	"github.com/rdmanl/rdmanl/internal/test"
)

// prometheusAccepts is the Accept header of Prometheus 3 with its default settings.
const prometheusAccepts = "application/openmetrics-text;version=1.0.0;escaping=allow-utf-8;q=0.6,application/openmetrics-text;version=0.0.1;q=0.5," +
	"text/plain;version=1.0.0;escaping=allow-utf-8;q=0.4,text/plain;version=0.0.4;q=0.3,*/*;q=0.2"

const protobuf = "application/vnd.google.protobuf;proto=io.prometheus.client.MetricFamily;encoding=delimited"

func TestTextGoesToAClientThatPrefersProtobuf(t *testing.T) {
	r, w := httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/", nil), httptest.NewRecorder()
	r.Header.Set("Accept", protobuf+";q=0.7,"+prometheusAccepts)
	const page = "a_total 1\n"
	test.Equal(t, "body", string(newEncoder(slog.New(slog.DiscardHandler)).encode(w, r, []byte(page))), page)
	test.Equal(t, "format", expfmt.ResponseFormat(w.Header()).FormatType(), expfmt.TypeTextPlain)
}

func TestEncoderAnswersAsPromhttpDoes(t *testing.T) {
	ours := prometheus.NewCounterVec(prometheus.CounterOpts{Name: "a_total", Help: "Of the page."}, []string{"device", "port"})
	ours.WithLabelValues(`"é\xff`, "").Add(1 << 40)
	other := prometheus.NewGauge(prometheus.GaugeOpts{Name: "b_level", Help: "Of the server."})
	e := newEncoder(slog.New(slog.DiscardHandler), other)
	page := test.Must(appendGathered(nil, gathererOf([]prometheus.Collector{ours})))(t)
	// The text format has no place for the time when a counter was made, and our series have none.
	reference := promhttp.HandlerFor(prometheus.GathererFunc(func() ([]*dto.MetricFamily, error) {
		families, err := gathererOf([]prometheus.Collector{ours, other}).Gather()
		families[0].Metric[0].Counter.CreatedTimestamp = nil
		return families, err
	}), promhttp.HandlerOpts{})
	unpacked := func(w *httptest.ResponseRecorder) string {
		if w.Header().Get("Content-Encoding") != "gzip" {
			return w.Body.String()
		}
		return string(test.Must(io.ReadAll(test.Must(gzip.NewReader(w.Body))(t)))(t))
	}
	for _, accept := range []string{"", prometheusAccepts, protobuf, "text/plain;escaping=dots", "text/plain;escaping=values", "text/html"} {
		for _, encoding := range []string{"", "gzip", "identity", "gzip;q=0", "deflate, gzip, br", "gzip, identity", "*", "zstd"} {
			for _, url := range []string{"/", "/?name[]=b_level"} {
				r := httptest.NewRequestWithContext(t.Context(), http.MethodGet, url, nil)
				r.Header = http.Header{"Accept": {accept}, "Accept-Encoding": {encoding}}
				got, want := httptest.NewRecorder(), httptest.NewRecorder()
				got.Body.Write(e.encode(got, r, bytes.Clone(page)))
				reference.ServeHTTP(want, r)
				what := url + " as " + accept + " with " + encoding
				test.Equal(t, what+": headers", got.Header(), want.Header())
				test.Equal(t, what+": body", unpacked(got), unpacked(want))
			}
		}
	}
}
