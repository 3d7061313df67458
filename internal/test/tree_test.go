package test

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// A package may be named in full, by its last element, or by a parent that the
// page describes as a whole.
func TestArchitectureMapsEveryPackage(t *testing.T) {
	root := os.DirFS("../..")
	page := string(Must(fs.ReadFile(root, "docs/architecture.md"))(t))
	Check(t, fs.WalkDir(root, ".", func(path string, d fs.DirEntry, err error) error {
		if err != nil || !d.IsDir() || path == "." {
			return err
		}
		if strings.HasPrefix(d.Name(), ".") || d.Name() == "testdata" {
			return fs.SkipDir
		}
		isNamed := strings.Contains(page, "`"+path+"`") || strings.Contains(page, "`"+filepath.Base(path)+"`")
		if !isNamed && len(Must(fs.Glob(root, path+"/*.go"))(t)) > 0 {
			t.Errorf("docs/architecture.md does not mention %s", path)
		}
		if path == "internal/test/bench" || path == "internal/test/tools" {
			return fs.SkipDir
		}
		return nil
	}))
}
