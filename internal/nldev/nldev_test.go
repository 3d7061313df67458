package nldev

import (
	"flag"
	"fmt"
	"go/format"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/rdmanl/rdmanl/internal/test"
)

var update = flag.Bool("update", false, "write numbers.go")

func TestGenerated(t *testing.T) {
	source := "// Code generated from ../../const.go by TestGenerated. DO NOT EDIT.\n\npackage nldev\n\nconst (\n"
	constant := regexp.MustCompile(`(?m)^\t(\w)(\w+) [\w ]*= (\d+)`)
	for _, m := range constant.FindAllStringSubmatch(string(test.Must(os.ReadFile("../../const.go"))(t)), -1) {
		source += fmt.Sprintf("%s%s = %s\n", strings.ToUpper(m[1]), m[2], m[3])
	}
	want := test.Must(format.Source([]byte(source + ")\n")))(t)
	if *update {
		test.Check(t, os.WriteFile("numbers.go", want, 0o666))
	}
	test.Equal(t, "numbers.go (run go generate ./internal/nldev)", string(test.Must(os.ReadFile("numbers.go"))(t)), string(want))
}
