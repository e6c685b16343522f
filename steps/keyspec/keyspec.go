// Package keyspec parses the -k options by which keys are sorted and partitioned.
package keyspec

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"sync"
)

// Key selects a stretch of a record's key. Fields and characters (bytes) count from 1.
type Key struct {
	// StartField and StartChar are at least 1.
	StartField, StartChar int
	// EndField 0 is the key's last field, and EndChar 0 is that field's last byte.
	EndField, EndChar int
	Numeric, Reverse  bool
}

// Spec lists keys in order of precedence.
type Spec []Key

// Parse reads options such as "-k2,2nr -k 1.2,1.3". A lone -n or -r applies to each
// key that has neither letter of its own, or to the whole key if no -k is given.
// Blank options give a nil Spec.
func Parse(options string) (Spec, error) {
	var spec Spec
	global := Key{StartField: 1, StartChar: 1}
	words := strings.Fields(options)
	for i := 0; i < len(words); i++ {
		word := words[i]
		if position, ok := strings.CutPrefix(word, "-k"); ok {
			if position == "" && i+1 < len(words) {
				i++
				position = words[i]
			}
			key, err := parseKey(position)
			if err != nil {
				return nil, fmt.Errorf("%q: %w", "-k"+position, err)
			}
			spec = append(spec, key)
			continue
		}
		if len(word) < 2 || word[0] != '-' || strings.Trim(word[1:], "nr") != "" {
			return nil, fmt.Errorf("%q is not an option: use -k, -n and -r, as in -k1,1 -k2,2nr", word)
		}
		global.addOrder(word)
	}
	if len(spec) == 0 && len(words) > 0 {
		return Spec{global}, nil
	}
	for i, key := range spec {
		if !key.Numeric && !key.Reverse {
			spec[i].Numeric, spec[i].Reverse = global.Numeric, global.Reverse
		}
	}
	return spec, nil
}

var keyPattern = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^(\d{1,9})(?:\.(\d{1,9}))?[nr]*(?:,(\d{1,9})(?:\.(\d{1,9}))?[nr]*)?$`)
})

func parseKey(position string) (Key, error) {
	match := keyPattern().FindStringSubmatch(position)
	if match == nil {
		return Key{}, errors.New("write a key as -kFIELD[.CHAR][,FIELD[.CHAR]], followed by n for numbers or r for reverse, as in -k2,2nr")
	}
	key := Key{StartChar: 1}
	for i, number := range []*int{&key.StartField, &key.StartChar, &key.EndField, &key.EndChar} {
		if digits := match[i+1]; digits != "" {
			*number, _ = strconv.Atoi(digits) // The pattern admits only what fits.
		}
	}
	key.addOrder(position)
	switch {
	case key.StartField == 0 || key.StartChar == 0:
		return Key{}, errors.New("fields and characters count from 1")
	case key.EndField != 0 && key.EndField < key.StartField,
		key.EndField == key.StartField && key.EndChar != 0 && key.EndChar < key.StartChar:
		return Key{}, errors.New("the key ends before it starts")
	}
	return key, nil
}

func (k *Key) addOrder(letters string) {
	k.Numeric = k.Numeric || strings.Contains(letters, "n")
	k.Reverse = k.Reverse || strings.Contains(letters, "r")
}

// String returns the key as one option, in a form that Hadoop reads the same way.
func (k Key) String() string {
	text := "-k" + strconv.Itoa(k.StartField)
	if k.StartChar != 1 {
		text += "." + strconv.Itoa(k.StartChar)
	}
	if k.EndField != 0 || k.EndChar != 0 {
		text += "," + strconv.Itoa(k.EndField)
	}
	if k.EndChar != 0 {
		text += "." + strconv.Itoa(k.EndChar)
	}
	if k.Numeric {
		text += "n"
	}
	if k.Reverse {
		text += "r"
	}
	return text
}

// String returns options that parse back to the same Spec.
func (s Spec) String() string {
	options := make([]string, len(s))
	for i, key := range s {
		options[i] = key.String()
	}
	return strings.Join(options, " ")
}

// Fields returns the highest field that the Spec names.
func (s Spec) Fields() int {
	highest := 0
	for _, key := range s {
		highest = max(highest, key.StartField, key.EndField)
	}
	return highest
}
