package exporter

import (
	"slices"

	"github.com/prometheus/client_golang/prometheus"
	dto "github.com/prometheus/client_model/go"
)

// A family describes one metric: the series that share a name.
type family struct {
	name      string
	labels    []string
	sorted    []int // indexes of labels, in the order of their names
	valueType prometheus.ValueType
	desc      *prometheus.Desc
}

// families holds every family that has been declared.
var families []*family

var (
	gauge   = familyMaker(prometheus.GaugeValue)
	counter = familyMaker(prometheus.CounterValue)
	untyped = familyMaker(prometheus.UntypedValue)
)

// familyMaker returns a function that declares a family of the given type and
// adds it to families. The family's labels are scope, followed by more.
func familyMaker(valueType prometheus.ValueType) func(name, help string, scope []string, more ...string) *family {
	return func(name, help string, scope []string, more ...string) *family {
		f := &family{name: name, labels: slices.Concat(scope, more), valueType: valueType}
		f.desc = prometheus.NewDesc(name, help, f.labels, nil)
		for _, label := range slices.Sorted(slices.Values(f.labels)) {
			f.sorted = append(f.sorted, slices.Index(f.labels, label))
		}
		families = append(families, f)
		return f
	}
}

// A sample is the [prometheus.Metric] of one series. A scrape has thousands,
// and prometheus.NewConstMetric would allocate three times for each label.
type sample struct {
	family *family
	value  float64
	labels []string
}

func (s *sample) Desc() *prometheus.Desc { return s.family.desc }

func (s *sample) Write(m *dto.Metric) error {
	pairs := make([]dto.LabelPair, len(s.labels))
	m.Label = make([]*dto.LabelPair, len(pairs))
	for place, i := range s.family.sorted {
		pairs[i].Name, pairs[i].Value = &s.family.labels[i], &s.labels[i]
		m.Label[place] = &pairs[i]
	}
	switch s.family.valueType {
	case prometheus.CounterValue:
		m.Counter = &dto.Counter{Value: &s.value}
	case prometheus.GaugeValue:
		m.Gauge = &dto.Gauge{Value: &s.value}
	default:
		m.Untyped = &dto.Untyped{Value: &s.value}
	}
	return nil
}

// A sink takes the series of one collection.
type sink chan<- prometheus.Metric

// add sends a series, with a value for each of the family's labels. A name
// that comes from the system must first be escaped with [LabelValue].
func (s sink) add(f *family, value float64, labels ...string) { s <- &sample{f, value, labels} }

func boolToFloat(b bool) float64 {
	if b {
		return 1
	}
	return 0
}
