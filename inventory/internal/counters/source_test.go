//go:build uapi

package counters

import (
	"flag"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/rdmanl/rdmanl/internal/test"
)

var sourceDir = flag.String("source", "", "the `folder` of a kernel's source, with drivers/infiniband in it")

// TestSource fails on a counter in the kernel's source that the table lacks.
func TestSource(t *testing.T) {
	if *sourceDir == "" {
		t.Skip("needs -source")
	}
	for _, p := range checkSource(t, os.DirFS(*sourceDir)) {
		t.Errorf("%s: %s %s", p.Driver, p.Kind, p.Name)
	}
}

// TestSourceCheckCanFail gives the check hand-built trees with one thing wrong.
func TestSourceCheckCanFail(t *testing.T) {
	const (
		ops   = ".get_hw_stats = get,\n"
		descs = "struct rdma_stat_desc descs[] = {\n\t[A].name = \"sent_pkts\",\n%s};\n"
	)
	for _, c := range []struct {
		file, text string
		want       []problem
	}{
		{"sw/rxe/a.c", ops + fmt.Sprintf(descs, ""), nil},
		{"sw/rxe/a.c", ops + fmt.Sprintf(descs, "\t[B].name = \"new_err\",\n"), []problem{{"rxe", notInTable, "new_err"}}},
		{"sw/rxe/a.c", ops + fmt.Sprintf(descs, "\t{ .name = \"rx_pkt\" },\n"), []problem{{"rxe", notInTable, "rx_pkt"}}},
		{"sw/rxe/a.c", ops, []problem{{"rxe", noNames, ""}}},
		{"hw/new/a.c", ops, []problem{{"new", noExtractor, ""}}},
		{"hw/new/a.c", "", nil},
		{"core/sysfs.c", "", []problem{{"core", noNames, ""}}},
		{"core/sysfs.c", "static PORT_PMA_ATTR(new_error, 0, 16, 0);", []problem{{"core", notInTable, "new_error"}}},
		{"core/sysfs.c", "static PORT_PMA_ATTR(link_downed, 0, 16, 0);", []problem{{"core", otherWidth, "link_downed"}}},
	} {
		tree := fstest.MapFS{
			root + "core/sysfs.c": {Data: []byte("static PORT_PMA_ATTR(link_downed, 0, 8, 0);")},
			root + "hw/hns/a.c":   {Data: []byte(ops + "struct rdma_stat_desc d[] = {\n\tCNT(A, \"rx_pkt\"),\n};")},
		}
		tree[root+c.file] = &fstest.MapFile{Data: []byte(c.text)}
		test.Equal(t, c.text, checkSource(t, tree), c.want)
	}
}

type problem struct{ Driver, Kind, Name string }

const (
	noExtractor = "has counters, but extractors does not say how to find their names"
	noNames     = "no names were found"
	notInTable  = "its part of the table lacks"
	notInSource = "the source lacks"
	otherWidth  = "the table has another width for"
)

const root = "drivers/infiniband/"

// An extractor finds a driver's names in its source. Each match of block is
// searched for name, whose last group is the name.
type extractor struct{ block, name string }

const quoted = `"([^"]+)"`

// descs finds the strings in arrays of descriptions, and in the arrays of
// names that drivers had before there were descriptions.
var descs = extractor{`(?s)(rdma_stat_desc \w+|char \* ?const (\w*(stat|counter)_names?|names))\[\] = \{.*?\n\};`, quoted}

var extractors = map[string][]extractor{
	"bnxt_re": {descs}, "cxgb4": {descs}, "erdma": {descs}, "hns": {descs},
	"i40iw": {descs}, "irdma": {descs}, "mana": {descs}, "rxe": {descs},

	"efa":  {descs, {`(?s)#define EFA_DEFINE_\w*STATS\(.*?\n\n`, quoted}},
	"mlx4": {descs, {`(?s)struct diag_counter \w+\[\] = \{.*?\n\};`, `\((\w+),`}},
	"mlx5": {descs, {`(?s)struct mlx5_ib_counter \w+\[\] = \{.*?\n\};`, `\((\w+)[,)]`}},
	"hfi1": {{`(?s)struct cntr_entry \w+\[\w+\] = \{.*?\n\};`, `\] = \w+\(\s*"?(\w+)`}},
	// The names are in the firmware.
	"ionic": nil,
}

func (e extractor) find(source string) []string {
	var found []string
	for _, block := range regexp.MustCompile(e.block).FindAllString(source, -1) {
		for _, m := range regexp.MustCompile(e.name).FindAllStringSubmatch(block, -1) {
			found = append(found, m[len(m)-1])
		}
	}
	return found
}

func checkSource(t *testing.T, tree fs.FS) []problem {
	sources := make(map[string]string)
	for _, file := range test.Must(fs.Glob(tree, root+"[hs]w/*/*.[ch]"))(t) {
		sources[path.Base(path.Dir(file))] += string(test.Must(fs.ReadFile(tree, file))(t))
	}
	maps.DeleteFunc(sources, func(_, source string) bool { return !strings.Contains(source, "get_hw_stats") })
	if len(sources) == 0 {
		t.Fatal("no driver has counters")
	}
	problems := checkStandard(string(test.Must(fs.ReadFile(tree, root+"core/sysfs.c"))(t)))
	for _, name := range slices.Sorted(maps.Keys(sources)) {
		problems = append(problems, checkDriver(t, name, sources[name])...)
	}
	return problems
}

func checkDriver(t *testing.T, name, source string) []problem {
	how, ok := extractors[name]
	if !ok {
		return []problem{{name, noExtractor, ""}}
	}
	var found []string
	for _, e := range how {
		found = append(found, e.find(source)...)
	}
	if how != nil && found == nil {
		return []problem{{name, noNames, ""}}
	}
	t.Logf("%s: %d names", name, len(found))

	var problems []problem
	if name == hfi1.name {
		// A rule covers the names that the table lacks, so look the other way.
		for _, counter := range hfi1.allNames() {
			if !slices.Contains(found, strings.TrimSuffix(counter, ",32")) {
				problems = append(problems, problem{name, notInSource, counter})
			}
		}
		return problems
	}
	// Another driver's entry is not enough, since its width may differ.
	isOwn := func(e entry) bool { return e.driver.name == name || name == "i40iw" && e.driver.name == irdma.name }
	for _, counter := range found {
		if !slices.ContainsFunc(hardwareEntries()[counter], isOwn) {
			problems = append(problems, problem{name, notInTable, counter})
		}
	}
	return problems
}

func checkStandard(source string) []problem {
	// The width is the last argument but one.
	matches := regexp.MustCompile(`static PORT_PMA_ATTR\w*\((\w+)[^)]*?(\d+),\s*\d+\)`).FindAllStringSubmatch(source, -1)
	if matches == nil {
		return []problem{{standard.name, noNames, ""}}
	}
	var problems []problem
	for _, m := range matches {
		name, bits := m[1], m[2]
		switch entries := standardEntries[name]; {
		case entries == nil:
			problems = append(problems, problem{standard.name, notInTable, name})
		case bits == "64" && entries[0].class == Traffic: // See hasWideTraffic.
		case bits != strconv.Itoa(entries[0].width.bits):
			problems = append(problems, problem{standard.name, otherWidth, name})
		}
	}
	return problems
}
