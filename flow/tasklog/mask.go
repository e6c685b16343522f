package tasklog

import (
	"cmp"
	"slices"
	"strings"
)

// Mask hides secrets in text.
type Mask struct {
	replacer *strings.Replacer
	longest  int
}

// NewMask returns a mask for the values of some secrets. Logs go line by line, so
// each line of a secret is hidden by itself.
func NewMask(secrets []string) *Mask {
	var lines []string
	for _, secret := range secrets {
		for line := range strings.FieldsFuncSeq(secret, func(r rune) bool { return r == '\n' || r == '\r' }) {
			if line = strings.TrimSpace(line); line != "" {
				lines = append(lines, line)
			}
		}
	}
	if len(lines) == 0 {
		return &Mask{}
	}
	// Longest first, or a secret that begins with another would keep its end.
	slices.SortFunc(lines, func(a, b string) int { return cmp.Compare(len(b), len(a)) })
	var pairs []string
	for _, line := range lines {
		pairs = append(pairs, line, "***")
	}
	return &Mask{replacer: strings.NewReplacer(pairs...), longest: len(lines[0])}
}

// Apply returns text with every secret replaced.
func (m *Mask) Apply(text string) string {
	if m.replacer == nil {
		return text
	}
	return m.replacer.Replace(text)
}
