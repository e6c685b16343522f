package serve_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/jobflow/jobflow/flow/serve"
)

func TestEditedFiles(t *testing.T) {
	inWorld(t, hourly, func(w *world) {
		s := w.server()
		problem := func(want string) {
			t.Helper()
			if got := s.Status().Problems; want == "" && len(got) > 0 || want != "" && (len(got) != 1 || !strings.Contains(got[0].Message, want)) {
				t.Errorf("the problems are %+v, want %q", got, want)
			}
		}
		w.write("flow.yaml", "stepz: []")
		w.serve(90*time.Minute, s)
		w.expect("01:00 a")
		problem("stepz")

		// The new schedule has no ticks from before it was written.
		w.write("flow.yaml", "schedule: {cron: '*/20 * * * *', catchup: all}\nsteps: [{name: b, run: x}]")
		w.serve(15*time.Minute, s)
		w.expect("01:40 b")
		problem("")

		w.write("copy.YML", "name: flow\nschedule: '*/20 * * * *'\nsteps: [{name: c, run: x}]")
		w.serve(20*time.Minute, s)
		w.expect("02:00 b")
		problem(`both the flow "flow"`)

		w.check(os.Remove(filepath.Join(w.dir, "flow.yaml")))
		w.serve(20*time.Minute, s)
		w.expect("02:20 c")
		problem("")

		w.check(os.Remove(filepath.Join(w.dir, "copy.YML")))
		w.serve(time.Hour, s)
		w.expect()
	})
}

func TestServersWithDifferentVersionsFollowTheLater(t *testing.T) {
	inWorld(t, hourly, func(w *world) {
		old := w.server()
		w.dir = w.TempDir()
		w.write("flow.yaml", "schedule: '30 * * * *'\nsteps: [{name: a, run: x}]")
		w.serve(2*time.Hour, old, w.server())
		w.expect("00:30 a", "01:30 a")
	})
}

func TestRefusalsToStart(t *testing.T) {
	for _, test := range []struct{ other, path, param, want string }{
		{other: "name: flow\n" + hourly, want: "give each a name of its own"},
		{other: "stepz: []", path: "other.yaml", want: "stepz"},
		{other: "stepz: []"},
		{other: "params: {day: null}\n" + hourly, path: "other.yaml", want: "--param day=VALUE"},
		{other: "params: {day: null}\n" + hourly, param: "day"},
		{other: hourly, param: "dya", want: "none of the flows has that param"},
		{other: hourly, path: "missing", want: "no such file"},
	} {
		inWorld(t, hourly, func(w *world) {
			w.write("other.yaml", test.other)
			config := w.config()
			config.Paths = []string{filepath.Join(w.dir, test.path)}
			if test.param != "" {
				config.Params = map[string]string{test.param: "1"}
			}
			if _, err := serve.New(config); (err == nil) != (test.want == "") || err != nil && !strings.Contains(err.Error(), test.want) {
				t.Errorf("%+v: the error is %v", test, err)
			}
		})
	}
}
