//go:build !linux

package main

import (
	"errors"
	"fmt"
)

func split(*options) error { return checkUnprivileged() }

func checkUnprivileged() error {
	return fmt.Errorf("--netns.all needs Linux: %w", errors.ErrUnsupported)
}
