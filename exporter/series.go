package exporter

import (
	"slices"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	dto "github.com/prometheus/client_model/go"
)

// A family describes one metric: the series that share a name.
type family struct {
	name    string
	index   int    // in families
	heading string // its HELP and TYPE lines
	// A Collector that reads all namespaces uses withNetNS, and any other uses plain.
	plain, withNetNS layout
}

// A layout is a family with one set of labels.
type layout struct {
	desc      *prometheus.Desc
	valueType prometheus.ValueType
	labels    []string
	ofDevice  int      // how many of the first labels take their values from a deviceLabels
	sorted    []int    // indexes of labels, in the order of their names
	before    []string // what the text format has before the value of each of sorted
}

// families holds every family that has been declared.
var families []*family

var (
	gauge   = familyMaker(prometheus.GaugeValue)
	counter = familyMaker(prometheus.CounterValue)
	untyped = familyMaker(prometheus.UntypedValue)
)

// familyMaker returns a function that declares a family of the given type and
// adds it to families. The family's labels are scope, followed by more. A scope
// that is not nil begins with "device".
func familyMaker(valueType prometheus.ValueType) func(name, help string, scope []string, more ...string) *family {
	return func(name, help string, scope []string, more ...string) *family {
		newLayout := func(ofDevice, own []string) layout {
			l := layout{valueType: valueType, labels: slices.Concat(ofDevice, own, more), ofDevice: len(ofDevice)}
			l.desc = prometheus.NewDesc(name, help, l.labels, nil)
			separator := "{"
			for _, label := range slices.Sorted(slices.Values(l.labels)) {
				l.sorted = append(l.sorted, slices.Index(l.labels, label))
				l.before, separator = append(l.before, separator+label+`="`), `",`
			}
			return l
		}
		f := &family{name: name, index: len(families)}
		f.heading = "# HELP " + name + " " + help + "\n# TYPE " + name + " " + strings.ToLower(valueType.ToDTO().String()) + "\n"
		switch {
		case scope == nil:
			f.plain = newLayout(nil, nil)
			f.withNetNS = f.plain
		case slices.Contains(scope, "pod_uid"):
			// An owner's series use pod_uid for the owner's pod, so they leave out the device's.
			f.plain, f.withNetNS = newLayout(deviceLabelNames[:1], scope[1:]), newLayout(deviceLabelNames[:2], scope[1:])
		default:
			f.plain, f.withNetNS = newLayout(deviceLabelNames[:1], scope[1:]), newLayout(deviceLabelNames[:], scope[1:])
		}
		families = append(families, f)
		return f
	}
}

func (f *family) layout(withNetNS bool) *layout {
	if withNetNS {
		return &f.withNetNS
	}
	return &f.plain
}

// value returns the value of the label at index i, given those of the device and those that follow.
func (l *layout) value(i int, device *deviceLabels, others []string) *string {
	if i < l.ofDevice {
		return &device[i]
	}
	return &others[i-l.ofDevice]
}

// A sample is the [prometheus.Metric] of one series. A scrape has thousands,
// and prometheus.NewConstMetric would allocate three times for each label.
type sample struct {
	layout *layout
	value  float64
	device *deviceLabels // shared by all series of the device
	labels []string      // the values that follow the device's
}

func (s *sample) Desc() *prometheus.Desc { return s.layout.desc }

func (s *sample) Write(m *dto.Metric) error {
	l := s.layout
	pairs := make([]dto.LabelPair, len(l.labels))
	m.Label = make([]*dto.LabelPair, len(pairs))
	for place, i := range l.sorted {
		pairs[i].Name, pairs[i].Value = &l.labels[i], l.value(i, s.device, s.labels)
		m.Label[place] = &pairs[i]
	}
	switch l.valueType {
	case prometheus.CounterValue:
		m.Counter = &dto.Counter{Value: &s.value}
	case prometheus.GaugeValue:
		m.Gauge = &dto.Gauge{Value: &s.value}
	default:
		m.Untyped = &dto.Untyped{Value: &s.value}
	}
	return nil
}

// A sink takes the series of one collection. It has either a page or a channel.
type sink struct {
	page      *page
	ch        chan<- prometheus.Metric
	withNetNS bool
	labels    *deviceLabels // nil unless the sink is for one device
}

// of returns a sink for the series of one device.
func (s sink) of(device deviceLabels) sink {
	s.labels = &device
	return s
}

// add sends a series, with a value for each of the family's labels apart from the
// device's. A name that comes from the system must first be escaped with [LabelValue].
func (s sink) add(f *family, value float64, labels ...string) {
	if s.page != nil {
		s.page.add(f, f.layout(s.withNetNS), value, s.labels, labels)
	} else {
		// The copy lets labels stay on the caller's stack.
		s.ch <- &sample{f.layout(s.withNetNS), value, s.labels, slices.Clone(labels)}
	}
}

func boolToFloat(b bool) float64 {
	if b {
		return 1
	}
	return 0
}
