package hadoop

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/jobflow/jobflow/steps/keyspec"
)

// fault is a property, or else a key of the step, that cannot be used.
type fault struct {
	property, key string
	message       string
}

func (f fault) Error() string { return f.property + f.key + ": " + f.message }

// reader reads typed values from properties that have their current names. A
// malformed value is noted as a fault, and read as the fallback.
type reader struct {
	properties map[string]string
	faults     []fault
}

func (r *reader) refuse(name, format string, args ...any) {
	r.faults = append(r.faults, fault{property: name, message: fmt.Sprintf(format, args...)})
}

func (r *reader) has(name string) bool { return r.properties[name] != "" }

// text takes an empty value as unset, which is how Hadoop passes it on to tasks.
func (r *reader) text(name, fallback string) string {
	if !r.has(name) {
		return fallback
	}
	return r.properties[name]
}

func (r *reader) trimmed(name string) string { return strings.TrimSpace(r.properties[name]) }

func (r *reader) flag(name string, fallback bool) bool {
	return r.choice(name, strconv.FormatBool(fallback), "true", "false") == "true"
}

func (r *reader) choice(name, fallback string, choices ...string) string {
	value := strings.ToLower(r.trimmed(name))
	if slices.Contains(choices, value) {
		return value
	}
	if value != "" {
		r.refuse(name, "%q is not supported: use %s", r.properties[name], strings.Join(choices, " or "))
	}
	return fallback
}

func (r *reader) number(name string, fallback, least int) int {
	if r.trimmed(name) == "" {
		return fallback
	}
	n, err := strconv.ParseInt(r.trimmed(name), 10, 32)
	if err != nil || int(n) < least {
		r.refuse(name, "%q is not a whole number from %d to %d", r.properties[name], least, math.MaxInt32)
		return fallback
	}
	return int(n)
}

// amount reads a 64-bit number that may end in one of Hadoop's binary prefixes.
func (r *reader) amount(name string, fallback int64) int64 {
	digits := strings.ToLower(r.trimmed(name))
	if digits == "" {
		return fallback
	}
	shift := 10 * (strings.IndexByte("kmgtpe", digits[len(digits)-1]) + 1)
	if shift > 0 {
		digits = digits[:len(digits)-1]
	}
	n, err := strconv.ParseInt(digits, 10, 64)
	if err != nil || n < 0 || n > math.MaxInt64>>shift {
		r.refuse(name, "%q is not a whole number, such as 600000 or 128m", r.properties[name])
		return fallback
	}
	return n << shift
}

func (r *reader) spec(name string) keyspec.Spec {
	spec, err := keyspec.Parse(r.properties[name])
	if err != nil {
		r.refuse(name, "%v", err)
	}
	return spec
}

// class returns the short name of the Hadoop class that a property names, which
// must be one of those supported. It returns "" if the property is unset.
func (r *reader) class(name string, supported ...string) string {
	written := r.trimmed(name)
	if short := hadoopClass(written); written == "" || slices.Contains(supported, short) {
		return short
	}
	r.refuse(name, "the Java class %s is not supported: use %s, or run the job as a jar step", written, strings.Join(supported, ", "))
	return ""
}

// hadoopClass drops the package from the name of one of Hadoop's own classes.
func hadoopClass(name string) string {
	if !strings.HasPrefix(name, "org.apache.hadoop.") {
		return name
	}
	return name[strings.LastIndexByte(name, '.')+1:]
}
