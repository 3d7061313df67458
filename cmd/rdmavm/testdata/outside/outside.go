// Package outside stands for a user's module.
package outside

import "os"

func greeting() ([]byte, error) { return os.ReadFile("testdata/greeting") }
