package main

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"time"

	"github.com/alecthomas/kingpin/v2"
	"github.com/xhit/go-str2duration/v2"
)

// numberFlag declares a numeric flag. kingpin's own are not used, because its
// IntVar overflows silently, and its errors do not name the flag.
func numberFlag[T int | time.Duration](app *kingpin.Application, name, help string, target *T, preset T, parse func(string) (T, error)) {
	app.Flag(name, help).Default(fmt.Sprint(preset)).SetValue(numberValue[T]{name, target, parse})
}

// A numberValue is the kingpin.Value of a numberFlag.
type numberValue[T int | time.Duration] struct {
	name   string
	target *T
	parse  func(string) (T, error)
}

func (v numberValue[T]) String() string { return fmt.Sprint(*v.target) }

func (v numberValue[T]) Set(text string) (err error) {
	if *v.target, err = v.parse(text); err != nil {
		return fmt.Errorf("--%s is %q; %w", v.name, text, err)
	}
	return nil
}

// parseLimit accepts a number from 1, also in the form 1e+06 that templates
// produce. It drops a fraction, as kingpin does. A limit too large for an int can
// never be reached, so it becomes the largest int.
func parseLimit(text string) (int, error) {
	limit, err := strconv.ParseFloat(text, 64)
	switch {
	case errors.Is(err, strconv.ErrSyntax), limit < 1, math.IsNaN(limit):
		return 0, errors.New("want a number, 1 or more")
	case limit >= math.MaxInt:
		return math.MaxInt, nil
	}
	return int(limit), nil
}

// parseTimeout accepts the same units as kingpin, which include days and weeks.
func parseTimeout(text string) (time.Duration, error) {
	timeout, err := str2duration.ParseDuration(text)
	if err != nil || timeout <= 0 {
		return 0, errors.New("want a positive duration of at most 292 years, such as 500ms or 5s")
	}
	return timeout, nil
}
