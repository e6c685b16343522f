package tasklog

import (
	"cmp"
	"slices"
	"strings"
)

// Mask hides secrets in text.
type Mask struct {
	replacer *strings.Replacer
	// lines holds what is hidden, longest first.
	lines   []string
	longest int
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
	return &Mask{replacer: strings.NewReplacer(pairs...), lines: lines, longest: len(lines[0])}
}

// Apply returns text with every secret replaced.
func (m *Mask) Apply(text string) string {
	if m.replacer == nil {
		return text
	}
	return m.replacer.Replace(text)
}

// safeCut returns how much of an unfinished line can be masked without knowing what follows.
func (m *Mask) safeCut(text []byte) int {
	if m.replacer == nil {
		return len(text)
	}
	cut := 0
	for cut < len(text)-m.longest {
		step := 1
		for _, line := range m.lines {
			if text[cut] == line[0] && string(text[cut:cut+len(line)]) == line {
				step = len(line)
				break
			}
		}
		cut += step
	}
	return cut
}
