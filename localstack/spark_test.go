//go:build spark

package localstack

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/jobflow/jobflow/flow"
)

// startSpark starts a standalone master and worker on loopback, and returns the master's URL.
func (s *site) startSpark() string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	s.check(err)
	port := strconv.Itoa(listener.Addr().(*net.TCPAddr).Port)
	s.check(listener.Close())
	s.env = append(s.env, "SPARK_LOCAL_IP=127.0.0.1", "HADOOP_USER_NAME=tester", "SPARK_LOCAL_DIRS="+s.TempDir())
	master := "spark://127.0.0.1:" + port

	daemon := func(ready, class string, args ...string) {
		log, err := os.Create(filepath.Join(s.dir, class+".log"))
		s.check(err)
		defer log.Close()
		command := exec.Command("spark-class", append([]string{"org.apache.spark.deploy." + class, "--host", "127.0.0.1", "--webui-port", "0"}, args...)...)
		command.Stdout, command.Stderr, command.Env = log, log, append(os.Environ(), s.env...)
		command.Env = append(command.Env, "SPARK_DAEMON_JAVA_OPTS=-Dspark.master.rest.enabled=false")
		command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
		s.check(command.Start())
		s.Cleanup(func() {
			_ = syscall.Kill(-command.Process.Pid, syscall.SIGKILL)
			_ = command.Wait()
			if s.Failed() {
				s.Logf("%s:\n%.6000s", class, s.read(class+".log"))
			}
		})
		s.await(class+" is up", func() bool { return strings.Contains(s.read(class+".log"), ready) })
	}
	daemon("ALIVE", "master.Master", "--port", port)
	daemon("Successfully registered", "worker.Worker", "--cores", "2", "--memory", "1g", "--work-dir", s.TempDir(), master)
	return master
}

const sparkFlow = `
steps:
  - {name: count, input: words.txt, mapper: tr ' ' '\n', reducer: count, reducers: 2}
  - name: frequent
    input: ${{ steps.count.output }}
    files: [least.txt]
    spark:
      app: frequent.py
      args: ["a word"]
      conf: {spark.master: %q, spark.ui.enabled: false, spark.driver.host: 127.0.0.1, spark.executor.memory: 512m}
  - {name: sort, output: out, reducer: identity}
`

const sparkApp = `import os, sys
from pyspark import SparkContext, SparkFiles

def frequent(line):
    with open(SparkFiles.get("least.txt")) as least:
        return int(line.split("\t")[1]) >= int(least.read())

spark = SparkContext()
assert spark.master.startswith("spark://") and sys.argv[1:] == ["a word"]
lines = spark.textFile("file://" + os.environ["JOBFLOW_INPUT"]).filter(frequent)
print("reporter:counter:spark,kept,%d" % lines.count(), file=sys.stderr)
lines.saveAsTextFile("file://" + os.environ["JOBFLOW_OUTPUT"] + "/words")
`

func TestAFlowMixesMapReduceWithRealSpark(t *testing.T) {
	s := newSite(t).local()
	s.write("flow.yaml", fmt.Sprintf(sparkFlow, s.startSpark()))
	s.write("words.txt", "the mill by the river\nthe river runs\n")
	s.write("least.txt", "2\n")
	s.write("frequent.py", sparkApp)
	run := s.run("flow.yaml")
	if got := s.read("out/part-00000"); got != "river\t2\nthe\t3\n" {
		t.Errorf("the output is %q", got)
	}
	if kept := run.Steps[1].Counters["spark"]["kept"]; kept != 2 {
		t.Errorf("Spark's counter is %d, want 2", kept)
	}

	s.check(os.RemoveAll(filepath.Join(s.dir, "out")))
	s.write("frequent.py", "from pyspark import SparkContext\nSparkContext()\nraise KeyError('no such column')\n")
	if step := s.exits(1, "run", "flow.yaml", "--json").run().Steps[1]; step.State != flow.Failed || !strings.Contains(step.Error.Stderr, "no such column") {
		t.Errorf("the step is %s with %#v", step.State, step.Error)
	}
}
