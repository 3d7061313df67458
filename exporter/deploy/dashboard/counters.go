package main

import (
	"fmt"
	"os"
	"regexp"

	"github.com/rdmanl/rdmanl/inventory"
)

const counterTable = "../../../inventory/internal/counters/drivers.go"

// congestionCounters returns the hardware counters that the library counts as congestion, in
// order. The library describes a name but lists none, so it is asked about every quoted word
// in the source of its table.
func congestionCounters() ([]string, error) {
	source, err := os.ReadFile(counterTable)
	if err != nil {
		return nil, err
	}
	port := inventory.Port{Counters: map[string]uint64{}}
	for _, word := range regexp.MustCompile(`"(\w+)"`).FindAllSubmatch(source, -1) {
		port.Counters[string(word[1])] = 0
	}
	var names []string
	for _, c := range port.DescribeCounters() {
		if c.Class == inventory.ClassCongestion && !c.Guess {
			names = append(names, c.Name)
		}
	}
	if names == nil {
		return nil, fmt.Errorf("%s names no counter of congestion", counterTable)
	}
	return names, nil
}
