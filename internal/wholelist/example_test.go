package wholelist_test

import (
	"fmt"

	"github.com/rdmanl/rdmanl/internal/wholelist"
)

// Object 11 is destroyed after the first message, so the first pass skips 15.
func Example() {
	t := &table{ids: []uint32{10, 11, 12, 15, 16, 20}, perMessage: 3}
	t.between = func() { t.destroy(11) }
	t.logf = func(format string, args ...any) { fmt.Printf(format, args...) }

	err := wholelist.Scan(t, wholelist.Traits{})
	fmt.Println("listed:", t.listed, err)
	// Output:
	// pass 1: [10 11 12]
	// pass 1: [16 20]
	// gets: [13 14 15]
	// listed: [10 11 12 16 20 15] <nil>
}

// A get cannot describe object 15, so a second pass is made. It stops at the message
// that holds 15.
func Example_secondPass() {
	t := &table{ids: []uint32{10, 11, 12, 15, 16, 20}, portless: map[uint32]bool{15: true}, perMessage: 3}
	t.between = func() { t.destroy(11) }
	t.logf = func(format string, args ...any) { fmt.Printf(format, args...) }

	err := wholelist.Scan(t, wholelist.Traits{})
	fmt.Println("listed:", t.listed, err)
	// Output:
	// pass 1: [10 11 12]
	// pass 1: [16 20]
	// gets: [13 14 15]
	// pass 2: [10]
	// pass 2: [12 15 16]
	// listed: [10 11 12 16 20 15] <nil>
}
