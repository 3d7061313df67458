package sysfs

import (
	"cmp"
	"strconv"
	"syscall"
)

// Counters reads the files in ports/N/counters, or returns nil if there are none.
// Each can be a firmware command, so it calls step before each and stops if that
// fails. With an error it returns the counters that it could read.
func (d *Device) Counters(port uint32, step func() error) (map[string]uint64, error) {
	files, err := d.dir.open(portPath(port, "counters"))
	if files == nil {
		return nil, err
	}
	defer files.close()
	names, err := files.names()
	var counters map[string]uint64
	for _, name := range names {
		if stop := step(); stop != nil {
			return counters, cmp.Or(err, stop)
		}
		value, found, failure := readCounter(files, name)
		if err = cmp.Or(err, failure); !found {
			continue
		}
		if counters == nil {
			counters = make(map[string]uint64, len(names))
		}
		counters[name] = value
	}
	return counters, err
}

// readCounter knows the two ways in which show_pma_counter says that the driver
// does not keep a counter: EINVAL, and on older kernels a text. get_perf_mad also
// turns a failed firmware command into EINVAL, which nothing here can tell apart.
func readCounter(files *dir, name string) (value uint64, found bool, _ error) {
	text, err := files.text(name, syscall.EINVAL)
	if text == "" || text == "N/A (no PMA)" {
		return 0, false, err
	}
	if value, err = strconv.ParseUint(text, 10, 64); err != nil {
		return 0, false, files.malformed(name, text)
	}
	return value, true, nil
}
