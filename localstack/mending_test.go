package localstack

import (
	"fmt"
	"regexp"
	"strings"
	"testing"
)

// This follows the commands that jobflow itself suggests, as a new user would.
func TestABrokenPythonMapperIsFoundFixedAndResumed(t *testing.T) {
	s := newSite(t)
	for file := range 50 {
		lines := strings.Split(strings.Repeat("sold,2\n", 20), "\n")
		if file == 31 {
			lines[12] = "sold,n/a"
		}
		s.write(fmt.Sprintf("sales/%02d.csv", file), strings.Join(lines, "\n"))
	}
	const mapper = "import sys\nfor line in sys.stdin:\n    key, amount = line.strip().split(',')\n    print(key, int(%s), sep='\\t')\n"
	s.write("map.py", fmt.Sprintf(mapper, "amount"))
	s.write("flow.yaml", `
steps:
  - {name: earlier, fleet: default, run: 'echo earlier >> $SITE/ran'}
  - {name: total, input: sales, files: [map.py], mapper: python3 -IS map.py, reducer: sum, output: out}`)
	s.workers(2)
	said := s.exits(1, "run", "flow.yaml").stderr()
	s.contains(said, "sales/31.csv", "ValueError")
	suggested := func(command string) []string {
		return strings.Fields(strings.TrimPrefix(regexp.MustCompile("jobflow "+command+" .*").FindString(said), "jobflow "))
	}

	replay := s.exits(1, append(suggested("replay"), "--bisect")...)
	s.contains(replay.stdout()+replay.stderr(), "sales/31.csv:13", "sold,n/a")

	s.write("map.py", fmt.Sprintf(mapper, "amount.replace('n/a', '0')"))
	s.exits(0, suggested("resume")...)
	if got := s.read("out/part-00000"); got != "sold\t1998\n" || s.read("ran") != "earlier\n" {
		t.Errorf("the output is %q, after %q", got, s.read("ran"))
	}
	s.isTidy()
}
