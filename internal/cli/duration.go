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
	terms := regexp.MustCompile(`[0-9.]+[^0-9.]+`).FindAllString(text, -1)
	if text == "" || strings.Join(terms, "") != text {
		return 0, malformed
	}
	var total time.Duration
	for _, term := range terms {
		scale := int64(1)
		if days, ok := strings.CutSuffix(term, "d"); ok {
			term, scale = days+"h", 24
		} else if weeks, ok := strings.CutSuffix(term, "w"); ok {
			term, scale = weeks+"h", 7*24
		}
		part, err := time.ParseDuration(term)
		if err != nil {
			return 0, malformed
		}
		if int64(part) > int64(math.MaxInt64-total)/scale {
			return 0, errors.New("a duration cannot exceed 292 years")
		}
		total += time.Duration(int64(part) * scale)
	}
	return total, nil
}
