package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"
)

// offline keeps every command away from AWS: nothing listens on this port.
var offline = map[string]string{
	"AWS_EC2_METADATA_DISABLED": "true", "AWS_ENDPOINT_URL": "http://127.0.0.1:1", "AWS_REGION": "us-east-1",
	"AWS_ACCESS_KEY_ID": "test", "AWS_SECRET_ACCESS_KEY": "test",
}

func TestMain(m *testing.M) {
	if filepath.Base(os.Args[0]) != "jobflow" {
		for name, value := range offline {
			os.Setenv(name, value)
		}
	}
	testscript.Main(m, map[string]func(){"jobflow": main})
}

// TestScripts drives the binary on the local engine, as a user would.
func TestScripts(t *testing.T) {
	testscript.Run(t, testscript.Params{
		Dir: "testdata/scripts",
		Setup: func(env *testscript.Env) error {
			for name, value := range offline {
				env.Setenv(name, value)
			}
			env.Setenv("JOBFLOW_ROOT", filepath.Join(env.WorkDir, ".root"))
			env.Setenv("USER", "tester")
			// The race detector otherwise holds every process for a second at exit.
			env.Setenv("GORACE", "atexit_sleep_ms=0")
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){"exits": exits, "await": await, "field": field},
	})
}

// exits STATUS PROGRAM ARGS... runs a program and checks its exit status.
func exits(ts *testscript.TestScript, _ bool, args []string) {
	got := "0"
	if err := ts.Exec(args[1], args[2:]...); err != nil {
		got = strings.TrimPrefix(err.Error(), "exit status ")
	}
	if got != args[0] {
		ts.Fatalf("exit status %s, want %s", got, args[0])
	}
}

// await SHELL-TEST waits until a shell command succeeds.
func await(ts *testscript.TestScript, _ bool, args []string) {
	for deadline := time.Now().Add(time.Minute); ts.Exec("bash", "-c", args[0]) != nil; time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			ts.Fatalf("still false after a minute: %s", args[0])
		}
	}
}

// field PATH PATTERN matches a whole field of the JSON on standard output, such as steps.0.state.
func field(ts *testscript.TestScript, negated bool, args []string) {
	value := json.RawMessage(ts.ReadFile("stdout"))
	for key := range strings.SplitSeq(args[0], ".") {
		var err error
		if value, err = member(value, key); err != nil {
			ts.Fatalf("%s: %v", args[0], err)
		}
	}
	var compact bytes.Buffer
	ts.Check(json.Compact(&compact, value))
	if text := strings.Trim(compact.String(), `"`); regexp.MustCompile("^(?:"+args[1]+")$").MatchString(text) == negated {
		ts.Fatalf("%s is %s", args[0], text)
	}
}

func member(value json.RawMessage, key string) (json.RawMessage, error) {
	var items []json.RawMessage
	if index, err := strconv.Atoi(key); err == nil && json.Unmarshal(value, &items) == nil && index < len(items) {
		return items[index], nil
	}
	var fields map[string]json.RawMessage
	if err := json.Unmarshal(value, &fields); err != nil || fields[key] == nil {
		return nil, fmt.Errorf("no %s in %.200s", key, value)
	}
	return fields[key], nil
}
