package main

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// A shell runs scripts in one folder, with settings added to the environment.
type shell struct {
	ctx context.Context
	dir string
	env []string
}

// An outcome is what one script did.
type outcome struct {
	wall, cpu time.Duration
	// memory is the peak of the script's last command alone, without its children.
	memory uint64
	exit   int
	stdout []byte
}

func (b *bench) shell(ctx context.Context, dir string) *shell {
	return &shell{ctx, dir, []string{"LC_ALL=C", "CORES=" + strconv.Itoa(cores()), "JOBFLOW=" + b.jobflow}}
}

func (s *shell) with(settings ...string) *shell {
	return &shell{s.ctx, s.dir, slices.Concat(s.env, settings)}
}

// command ends its whole process group when the context ends.
func (s *shell) command(script string) *exec.Cmd {
	cmd := exec.CommandContext(s.ctx, "bash", "-eo", "pipefail", "-c", script)
	cmd.Dir, cmd.Env = s.dir, append(os.Environ(), s.env...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGTERM) }
	cmd.WaitDelay = 10 * time.Second
	return cmd
}

func (s *shell) run(script string) (outcome, error) {
	var stdout, stderr bytes.Buffer
	cmd := s.command(script)
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	start := time.Now()
	if err := cmd.Start(); err != nil {
		return outcome{}, err
	}
	ended, peak := make(chan struct{}), make(chan uint64)
	go func() { peak <- watchMemory(cmd.Process.Pid, ended) }()
	err := cmd.Wait()
	o := outcome{wall: time.Since(start), stdout: stdout.Bytes(), exit: cmd.ProcessState.ExitCode()}
	close(ended)
	o.memory, o.cpu = <-peak, cmd.ProcessState.UserTime()+cmd.ProcessState.SystemTime()
	if err != nil {
		err = fmt.Errorf("%w: %s", err, bytes.TrimSpace(stderr.Bytes()[max(0, stderr.Len()-600):]))
	}
	return o, err
}

// watchMemory samples a high-water mark, and so misses only the last moments. The
// figure from wait(2) would include the process's children, and its parent before exec.
func watchMemory(pid int, ended <-chan struct{}) (peak uint64) {
	for pause := 2 * time.Millisecond; ; pause = min(pause+pause/4, 20*time.Millisecond) {
		select {
		case <-ended:
			return peak
		case <-time.After(pause):
			peak = max(peak, peakMemory(pid))
		}
	}
}

// peakMemory is 0 for a process that has ended, or that bash has not handed over to its command.
func peakMemory(pid int) uint64 {
	status := fmt.Sprintf("/proc/%d/status", pid)
	if procField(status, "Name") == "bash" {
		return 0
	}
	return procBytes(status, "VmHWM")
}

// procField returns the first value of a name in a file under /proc, if there is one.
func procField(file, name string) string {
	text, _ := os.ReadFile(file)
	for line := range strings.Lines(string(text)) {
		if key, value, _ := strings.Cut(line, ":"); strings.TrimSpace(key) == name {
			return strings.TrimSpace(value)
		}
	}
	return ""
}

func procBytes(file, name string) uint64 {
	kibibytes, _ := strconv.ParseUint(strings.TrimSuffix(procField(file, name), " kB"), 10, 64)
	return kibibytes << 10
}
