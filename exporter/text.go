package exporter

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
)

// AppendText collects as [Collector.WithContext] does, and appends the series to text in
// Prometheus' text format, version 0.0.4. That costs a small part of what a registry and
// its encoder take for the same lines. text may be nil.
//
// As with a registry, an error names the series that were left out because they came twice,
// and the others are still there. What could not be read is no error: the series show it.
func (c *Collector) AppendText(ctx context.Context, text []byte) ([]byte, error) {
	p := pages.Get().(*page)
	defer pages.Put(p)
	p.reset()
	c.collect(ctx, sink{page: p})
	return p.appendTo(text)
}

// A page holds the series of a collection, which come device by device and must be
// written family by family.
type page struct {
	labels   []byte   // the text of each series' labels, one after another
	byFamily [][]line // by family.index
}

var pages = sync.Pool{New: func() any { return &page{byFamily: make([][]line, len(families))} }}

// A line is a series whose labels are page.labels[from:to].
type line struct {
	from, to int
	value    float64
}

func (p *page) reset() {
	p.labels = p.labels[:0]
	for i, lines := range p.byFamily {
		p.byFamily[i] = lines[:0]
	}
}

var labelEscaper = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`)

func (p *page) add(f *family, l *layout, value float64, device *deviceLabels, labels []string) {
	text := p.labels
	for place, i := range l.sorted {
		label := *l.value(i, device, labels)
		if !isPlain(label) {
			label = labelEscaper.Replace(label)
		}
		text = append(append(text, l.before[place]...), label...)
	}
	if len(l.sorted) > 0 {
		text = append(text, `"}`...)
	}
	p.byFamily[f.index] = append(p.byFamily[f.index], line{len(p.labels), len(text), value})
	p.labels = text
}

func (p *page) labelsOf(l line) []byte { return p.labels[l.from:l.to] }

var familiesByName = sync.OnceValue(func() []*family {
	return slices.SortedFunc(slices.Values(families), func(a, b *family) int { return strings.Compare(a.name, b.name) })
})

func (p *page) appendTo(text []byte) (_ []byte, err error) {
	text = slices.Grow(text, p.likelySize())
	for _, f := range familiesByName() {
		lines := p.byFamily[f.index]
		if len(lines) > 0 {
			text = append(text, f.heading...)
		}
		slices.SortFunc(lines, func(a, b line) int { return bytes.Compare(p.labelsOf(a), p.labelsOf(b)) })
		for i, l := range lines {
			if i > 0 && bytes.Equal(p.labelsOf(l), p.labelsOf(lines[i-1])) {
				err = errors.Join(err, fmt.Errorf("exporter: the series %s%s came twice", f.name, p.labelsOf(l)))
				continue
			}
			text = append(append(append(text, f.name...), p.labelsOf(l)...), ' ')
			text = append(appendValue(text, l.value), '\n')
		}
	}
	return text, err
}

func (p *page) likelySize() int {
	size := len(p.labels)
	for _, f := range families {
		size += len(f.heading) + len(p.byFamily[f.index])*(len(f.name)+len(" 1.234567e+06\n"))
	}
	return size
}

// appendValue has a shortcut for small whole numbers, which most values are.
func appendValue(text []byte, value float64) []byte {
	if 0 <= value && value < 1e6 && value == float64(int(value)) {
		return strconv.AppendInt(text, int64(value), 10)
	}
	return strconv.AppendFloat(text, value, 'g', -1, 64)
}
