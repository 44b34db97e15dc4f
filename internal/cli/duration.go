package cli

import (
	"errors"
	"math"
	"regexp"
	"strings"
	"time"
)

// ParseDuration reads Go's durations, with d for days and w for weeks as well.
func ParseDuration(text string) (time.Duration, error) {
	if text == "0" {
		return 0, nil
	}
	if strings.HasPrefix(text, "-") {
		return 0, errors.New("a duration cannot be negative")
	}
	malformed := errors.New("use a number with a unit, such as 90s, 15m, 1h30m, 7d or 2w")
	terms := regexp.MustCompile(`([0-9.]+)([^0-9.]+)`).FindAllStringSubmatch(text, -1)
	var total time.Duration
	consumed := 0
	for _, term := range terms {
		number, unit, scale := term[1], term[2], int64(1)
		switch unit {
		case "d":
			unit, scale = "h", 24
		case "w":
			unit, scale = "h", 7*24
		}
		part, err := time.ParseDuration(number + unit)
		if err != nil {
			return 0, malformed
		}
		if int64(part) > int64(math.MaxInt64-total)/scale {
			return 0, errors.New("a duration cannot exceed 292 years")
		}
		total += time.Duration(int64(part) * scale)
		consumed += len(term[0])
	}
	if consumed == 0 || consumed != len(text) {
		return 0, malformed
	}
	return total, nil
}
