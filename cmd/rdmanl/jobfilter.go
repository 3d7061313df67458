package main

import (
	"errors"
	"flag"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/rdmanl/rdmanl/inventory"
)

func jobFlag(fs *flag.FlagSet, o *options) {
	fs.Func("job", "only the processes of the job `ID`, as the JOB column shows it", func(id string) error {
		// Flux prints an ID with ƒ, and names its cgroup with f.
		if o.qpFilter.job = strings.Replace(id, "ƒ", "f", 1); id == "" {
			return errors.New("want a job's ID")
		}
		return nil
	})
}

// A jobFilter chooses the owners of one job, and remembers what it left out. Without an id
// it chooses all.
type jobFilter struct {
	id      string
	matched bool
	others  map[string]bool
	unsure  bool // an owner was left out whose job cannot be seen
}

// keeps also takes a PBS job, such as 1234.head, by its number alone, and the reverse.
func (f *jobFilter) keeps(o inventory.QPOwner) bool {
	number, _, _ := strings.Cut(o.JobID, ".")
	switch {
	case f.id == "" || f.id == o.JobID || f.id == number || o.JobID != "" && strings.HasPrefix(f.id, o.JobID+"."):
		f.matched = true
		return true
	case o.JobID != "":
		if f.others == nil {
			f.others = make(map[string]bool)
		}
		f.others[o.JobID] = true
	case o.Kind != inventory.OwnerKernel && o.Cgroup == "":
		f.unsure = true
	}
	return false
}

// notes says why the output may have less than was expected.
func (f *jobFilter) notes() (notes []string) {
	if f.id != "" && !f.matched {
		others := "or of any other job"
		if f.others != nil {
			others = "only of " + strings.Join(slices.Sorted(maps.Keys(f.others)), ", ")
		}
		notes = append(notes, fmt.Sprintf("found no QP of job %q, %s", f.id, others))
	}
	if f.unsure {
		notes = append(notes, "-job left out QPs of processes whose job cannot be seen from here")
	}
	return notes
}
