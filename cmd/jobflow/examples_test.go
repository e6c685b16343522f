package main

import (
	"cmp"
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	gocmp "github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
)

// example is a copy of one of the examples, after it has run.
type example struct {
	*testing.T
	dir string
}

func runExample(t *testing.T, name string, commands ...[]string) example {
	t.Parallel()
	e := example{T: t, dir: t.TempDir()}
	if err := os.CopyFS(e.dir, os.DirFS(filepath.Join("..", "..", "examples", name))); err != nil {
		t.Fatal(err)
	}
	if err := os.RemoveAll(filepath.Join(e.dir, "out")); err != nil {
		t.Fatal(err)
	}
	if commands == nil {
		// The second run replaces the first one's output.
		commands = [][]string{{"run", "flow.yaml"}, {"run", "flow.yaml"}}
	}
	root := t.TempDir()
	for _, args := range commands {
		command := exec.Command("jobflow", append(args, "--root", root)...)
		command.Dir = e.dir
		if output, err := command.CombinedOutput(); err != nil {
			t.Fatalf("jobflow %v: %v\n%s", args, err, output)
		}
	}
	return e
}

// rows returns the lines of the files that match a glob, cut at sep.
func (e example) rows(glob, sep string) (rows [][]string) {
	files, _ := filepath.Glob(filepath.Join(e.dir, glob))
	for _, file := range files {
		data, err := os.ReadFile(file)
		if err != nil {
			e.Fatal(err)
		}
		for line := range strings.Lines(string(data)) {
			rows = append(rows, strings.Split(strings.TrimSuffix(line, "\n"), sep))
		}
	}
	if len(rows) == 0 {
		e.Fatalf("nothing in %s", glob)
	}
	return rows
}

func (e example) number(text string) float64 {
	value, err := strconv.ParseFloat(text, 64)
	if err != nil {
		e.Fatal(err)
	}
	return value
}

// table returns one column of an output by another, in which no key may come twice.
func (e example) table(glob string, key, value int) map[string]float64 {
	table := map[string]float64{}
	for _, row := range e.rows(glob, "\t") {
		if _, repeated := table[row[key]]; repeated {
			e.Errorf("%s has %s twice", glob, row[key])
		}
		table[row[key]] = e.number(row[value])
	}
	return table
}

func (e example) expect(got, want map[string]float64, margin float64) {
	e.Helper()
	if diff := gocmp.Diff(want, got, cmpopts.EquateApprox(0, margin)); diff != "" {
		e.Errorf("-want +got:\n%s", diff)
	}
}

func TestWordCountExample(t *testing.T) {
	e := runExample(t, "wordcount")
	want := map[string]float64{}
	for _, row := range e.rows("books/*", "\n") {
		for _, word := range regexp.MustCompile(`[a-z0-9']+`).FindAllString(strings.ToLower(row[0]), -1) {
			want[word]++
		}
	}
	e.expect(e.table("out/counts/part-*", 0, 1), want, 0)
}

func TestPageRankExample(t *testing.T) {
	e := runExample(t, "pagerank")
	pages, ranks := e.rows("links.tsv", "\t"), map[string]float64{}
	for range 500 {
		next := map[string]float64{}
		for _, page := range pages {
			next[page[0]] += 0.15
			links := strings.Split(page[1], ",")
			for _, link := range links {
				next[link] += 0.85 * ranks[page[0]] / float64(len(links))
			}
		}
		ranks = next
	}
	e.expect(e.table("out/ranks/part-*", 1, 0), ranks, 0.001)
	if rows := e.rows("out/ranks/part-*", "\t"); !slices.IsSortedFunc(rows, func(a, b []string) int { return cmp.Compare(ranks[b[1]], ranks[a[1]]) }) {
		t.Errorf("not in order of rank: %v", rows)
	}
}

func TestKMeansExample(t *testing.T) {
	e := runExample(t, "kmeans")
	names, x, y := []string{"a", "b", "c"}, e.table("start/*", 0, 1), e.table("start/*", 0, 2)
	points := e.rows("points.tsv", "\t")
	for range 50 {
		sumX, sumY, count := map[string]float64{}, map[string]float64{}, map[string]float64{}
		for _, point := range points {
			px, py := e.number(point[0]), e.number(point[1])
			nearest := slices.MinFunc(names, func(a, b string) int {
				return cmp.Compare(math.Hypot(px-x[a], py-y[a]), math.Hypot(px-x[b], py-y[b]))
			})
			sumX[nearest], sumY[nearest], count[nearest] = sumX[nearest]+px, sumY[nearest]+py, count[nearest]+1
		}
		for name, n := range count {
			x[name], y[name] = sumX[name]/n, sumY[name]/n
		}
	}
	e.expect(e.table("out/centres/part-*", 0, 1), x, 0.0001)
	e.expect(e.table("out/centres/part-*", 0, 2), y, 0.0001)
}

func TestJoinExample(t *testing.T) {
	e := runExample(t, "join")
	orders := e.rows("orders.csv", ",")
	slices.SortFunc(orders, func(a, b []string) int { return cmp.Compare(e.number(b[2]), e.number(a[2])) })
	want, got := map[string][]string{}, map[string][]string{}
	for _, shop := range e.rows("shops.tsv", "\t") {
		for _, order := range orders {
			if order[1] == shop[0] && len(want[shop[1]]) < 3 {
				want[shop[1]] = append(want[shop[1]], order[0]+" "+order[2])
			}
		}
	}
	for _, row := range e.rows("out/largest/part-*", "\t") {
		got[row[0]] = append(got[row[0]], row[1]+" "+row[2])
	}
	if diff := gocmp.Diff(want, got); diff != "" {
		t.Errorf("-want +got:\n%s", diff)
	}
}

func TestLogsExample(t *testing.T) {
	e := runExample(t, "logs", []string{"backfill", "flow.yaml", "--from", "2026-03-01T00:30", "--to", "2026-03-02T00:30"})
	day := map[string]float64{}
	for hour := range 24 {
		requests := 100 + hour
		want := map[string]float64{"200": float64(requests - requests/10), "404": float64(requests / 10)}
		e.expect(e.table(fmt.Sprintf("out/hourly/2026-03-01/%02d/part-*", hour), 0, 1), want, 0)
		day["200"], day["404"] = day["200"]+want["200"], day["404"]+want["404"]
	}
	e.expect(e.table("out/daily/2026-03-01/part-*", 0, 1), day, 0)
}

func TestSweepExample(t *testing.T) {
	e := runExample(t, "sweep")
	series, want := e.rows("series.txt", "\t"), map[string]float64{}
	for _, alpha := range strings.Fields("0.05 0.1 0.2 0.3 0.4 0.5 0.7 0.9") {
		level := e.number(series[0][0])
		for _, row := range series[1:] {
			miss := e.number(row[0]) - level
			want[alpha] += miss * miss / float64(len(series)-1)
			level += e.number(alpha) * miss
		}
	}
	e.expect(e.table("out/scores/ranked.tsv", 1, 0), want, 0.0001)
}

func TestDriverExample(t *testing.T) {
	e := runExample(t, "driver", []string{"run", "flow.yaml", "--slots", "1"})
	want := map[string]float64{}
	for _, row := range e.rows("batches/*", "\t") {
		want[row[0]] += e.number(row[1])
	}
	e.expect(e.table("out/totals/part-*", 0, 1), want, 0)
}
