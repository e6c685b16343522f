package hadoop

import (
	"cmp"
	"encoding/xml"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/user"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

const (
	maxConfigurationFiles = 100
	// maxSubstitutions is Hadoop's own limit for one value.
	maxSubstitutions = 20
)

// configuration layers properties as Hadoop's class of that name does.
type configuration struct {
	readFile func(string) ([]byte, error)
	values   map[string]string
	// final marks the properties that later files cannot change, though -D can.
	final map[string]bool
	files int
}

// element is any element of a configuration file.
type element struct {
	XMLName        xml.Name
	Name           string    `xml:"name"`
	Value          string    `xml:"value"`
	Final          string    `xml:"final"`
	NameAttribute  string    `xml:"name,attr"`
	ValueAttribute string    `xml:"value,attr"`
	FinalAttribute string    `xml:"final,attr"`
	Href           string    `xml:"href,attr"`
	Children       []element `xml:",any"`
}

func (c *configuration) set(name, value string) {
	c.values[currentName(strings.TrimSpace(name))] = value
}

// take removes a property and returns its value.
func (c *configuration) take(name string) string {
	value := c.values[name]
	delete(c.values, name)
	return value
}

func (c *configuration) load(dir, file string) error {
	if c.files++; c.files > maxConfigurationFiles {
		return refuse(ExitBadConfiguration, "-conf %s: more than %d files are included: does one include itself?", file, maxConfigurationFiles)
	}
	if file = strings.TrimPrefix(file, "file:"); !filepath.IsAbs(file) {
		file = filepath.Join(dir, file)
	}
	data, err := c.readFile(file)
	if err != nil {
		return refuse(ExitFileNotFound, "-conf: %w", err)
	}
	var root element
	if err := xml.Unmarshal(data, &root); err != nil {
		return refuse(ExitBadConfiguration, "-conf %s is not well-formed XML in UTF-8: %w", file, err)
	}
	if name := root.XMLName.Local; name != "configuration" && name != "property" {
		return refuse(ExitBadConfiguration, "-conf %s starts with <%s>, not <configuration>", file, name)
	}
	return c.apply(filepath.Dir(file), root)
}

func (c *configuration) apply(dir string, e element) error {
	switch e.XMLName.Local {
	case "property":
		name := currentName(strings.TrimSpace(cmp.Or(e.Name, e.NameAttribute)))
		if value := cmp.Or(e.Value, e.ValueAttribute); name != "" && value != "" && !c.final[name] {
			c.values[name] = value
		}
		c.final[name] = c.final[name] || strings.TrimSpace(cmp.Or(e.Final, e.FinalAttribute)) == "true"
		return nil
	case "include":
		// An include's children are its fallback, for when the file is missing.
		err := c.load(dir, e.Href)
		if !errors.Is(err, os.ErrNotExist) || len(e.Children) == 0 {
			return err
		}
	}
	for _, child := range e.Children {
		if err := c.apply(dir, child); err != nil {
			return err
		}
	}
	return nil
}

var variablePattern = regexp.MustCompile(`\$\{([^}$ ]+)\}`)

// expand fills in each ${variable}. Like Hadoop, it leaves a value as it is from
// its first unbound variable on.
func (c *configuration) expand(dir string) error {
	expanded := make(map[string]string, len(c.values))
	for _, name := range slices.Sorted(maps.Keys(c.values)) {
		value, err := c.substitute(dir, c.values[name])
		if err != nil {
			return refuse(ExitBadConfiguration, "%s: %w", name, err)
		}
		expanded[name] = value
	}
	c.values = expanded
	return nil
}

func (c *configuration) substitute(dir, value string) (string, error) {
	for range maxSubstitutions + 1 {
		at := variablePattern.FindStringSubmatchIndex(value)
		if at == nil {
			return value, nil
		}
		replacement, bound := c.variable(dir, value[at[2]:at[3]])
		if !bound || strings.Contains(replacement, value[at[0]:at[1]]) {
			return value, nil
		}
		value = value[:at[0]] + replacement + value[at[1]:]
	}
	return "", fmt.Errorf("needs more than %d ${variable} substitutions: do two properties name each other?", maxSubstitutions)
}

// variable looks in the environment (env.NAME), Java's usual system properties, then the properties.
func (c *configuration) variable(dir, name string) (string, bool) {
	if variable, ok := strings.CutPrefix(name, "env."); ok {
		variable, fallback, hasFallback := strings.Cut(variable, "-")
		variable, alsoWhenEmpty := strings.CutSuffix(variable, ":")
		value, set := os.LookupEnv(variable)
		if hasFallback && (!set || alsoWhenEmpty && value == "") {
			return fallback, true
		}
		return value, set
	}
	switch name {
	case "user.name":
		if current, err := user.Current(); err == nil {
			return current.Username, true
		}
	case "user.home":
		return os.LookupEnv("HOME")
	case "user.dir":
		return dir, true
	case "java.io.tmpdir":
		return os.TempDir(), true
	}
	value, bound := c.values[currentName(name)]
	return value, bound
}
