// Strict reads the output of `go test -json`, prints what matters of it, and
// fails if a test failed or skipped, or if a package ran none. In a guest every test has
// what it needs, so a skip there is a fault.
//
//	go test -json ./... | strict
package main

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strings"
)

func main() {
	if !judge(os.Stdin, os.Stdout) {
		os.Exit(1)
	}
}

// An event is one line of `go test -json`.
type event struct {
	Action  string
	Package string
	Test    string
	Output  string
	Elapsed float64
}

// slowTest is the time, in seconds, from which a test is named though it passed.
const slowTest = 10

func judge(in io.Reader, out io.Writer) bool {
	type key struct{ pkg, test string }
	var (
		unfinished              = map[key]*strings.Builder{}
		ran                     = map[string]bool{}
		passed, failed, skipped int
	)
	lines := bufio.NewScanner(in)
	lines.Buffer(nil, 16<<20)
	for lines.Scan() {
		var e event
		if json.Unmarshal(lines.Bytes(), &e) != nil {
			fmt.Fprintln(out, lines.Text())
			continue
		}
		k := key{e.Package, e.Test}
		if unfinished[k] == nil {
			unfinished[k] = new(strings.Builder)
		}
		output := unfinished[k]
		output.WriteString(e.Output)
		switch {
		case e.Action == "fail", e.Action == "build-fail":
			failed++
			fmt.Fprint(out, output)
		case e.Action == "skip" && e.Test != "":
			skipped++
			fmt.Fprint(out, output)
		case e.Action == "skip": // A package without tests.
		case e.Action == "pass" && e.Test == "" && !ran[e.Package]:
			failed++
			fmt.Fprintf(out, "FAIL\t%s\tran no test\n", e.Package)
		case e.Action == "pass" && e.Test == "":
			fmt.Fprintf(out, "ok  \t%s\t%.1fs\n", e.Package, e.Elapsed)
		case e.Action == "pass":
			passed++
			ran[e.Package] = true
			if e.Elapsed >= slowTest {
				fmt.Fprintf(out, "slow\t%s\t%.1fs\n", e.Test, e.Elapsed)
			}
		default:
			continue
		}
		delete(unfinished, k)
	}
	if err := lines.Err(); err != nil {
		fmt.Fprintln(out, err)
		failed++
	}
	// A crash, or a guest that died, leaves tests with no verdict.
	for k, output := range unfinished {
		if k.pkg != "" {
			failed++
		}
		fmt.Fprint(out, output)
	}
	fmt.Fprintf(out, "%d passed, %d failed, %d skipped\n", passed, failed, skipped)
	return passed > 0 && failed == 0 && skipped == 0
}
